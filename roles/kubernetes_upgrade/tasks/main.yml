---
- name: Read what the control plane was made from
  ansible.builtin.slurp:
    src: "{{ __kubernetes_upgrade_config }}.applied"
  register: __kubernetes_upgrade_file

- name: Refuse a downgrade or a leap
  ansible.builtin.fail:
    msg: "{{ __kubernetes_upgrade_running | upgrade_obstacle(__cluster_bundle.kubernetes) }}"
  when: __kubernetes_upgrade_running | upgrade_obstacle(__cluster_bundle.kubernetes) | length > 0

- name: Refuse an older etcd, which could not read the database
  ansible.builtin.fail:
    msg: >-
      The cluster runs etcd {{ __kubernetes_upgrade_etcd }}, and the bundle has {{ __cluster_bundle.images.etcd.tag }}.
      Build the bundle with the --source that the cluster was installed from.
  vars:
    __kubernetes_upgrade_etcd: "{{ (__kubernetes_upgrade_applied | regex_findall('local:\\s+imageTag: (.+)'))[0] }}"
  when: __cluster_bundle.images.etcd.tag.split('-')[0] is version(__kubernetes_upgrade_etcd.split('-')[0], '<')

- name: Say what will change
  ansible.builtin.debug:
    msg: The control plane goes from {{ __kubernetes_upgrade_running }} to {{ __cluster_bundle.kubernetes }}.
  changed_when: true
  when: __kubernetes_upgrade_running != __cluster_bundle.kubernetes

- name: Upgrade the control plane
  ansible.builtin.include_tasks: control_plane.yml
  when: __kubernetes_upgrade_running != __cluster_bundle.kubernetes and not ansible_check_mode
