---
- name: Read what the control plane was made from
  ansible.builtin.slurp:
    src: "{{ __kubernetes_upgrade_config }}.applied"
  register: __kubernetes_upgrade_file

- name: Refuse a downgrade or a leap
  ansible.builtin.fail:
    msg: "{{ __kubernetes_upgrade_running | upgrade_obstacle(__cluster_bundle.kubernetes) }}"
  when: __kubernetes_upgrade_running | upgrade_obstacle(__cluster_bundle.kubernetes) | length > 0

- name: Say what will change
  ansible.builtin.debug:
    msg: The control plane goes from {{ __kubernetes_upgrade_running }} to {{ __cluster_bundle.kubernetes }}.
  changed_when: true
  when: __kubernetes_upgrade_running != __cluster_bundle.kubernetes

- name: Upgrade the control plane
  ansible.builtin.include_tasks: control_plane.yml
  when: __kubernetes_upgrade_running != __cluster_bundle.kubernetes and not ansible_check_mode
