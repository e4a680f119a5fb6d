---
- name: Find out whose node the host is
  host_survey:
    shared_mount: "{{ cluster_shared_mount }}"

# A control host that is lost can say nothing, and its workers must still be reset.
- name: Find out which cluster is ours # noqa: run-once[task]
  host_survey:
    shared_mount: "{{ cluster_shared_mount }}"
  delegate_to: "{{ __cluster_control_host }}"
  delegate_facts: true
  run_once: true
  ignore_unreachable: true
  when: __cluster_control_host not in ansible_play_hosts

- name: Leave another cluster's host alone
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} belongs to {{ __reset_owner }}, so it is left as it is.
      Delete it from the inventory or, if that cluster can go, run `kubeadm reset` on it and try again.
  vars:
    __reset_control: "{{ hostvars[__cluster_control_host].ansible_facts.jobkit_survey | default(none) }}"
    __reset_owner: "{{ __cluster_survey | other_cluster(__reset_control, cluster_api_name) }}"
  when: __reset_owner | length > 0
