---
- name: Find which of containerd, runc and Docker are older than the bundle's
  bundled_packages:
    names: "{{ __kubernetes_upgrade_engines }}"
    repository: "{{ __cluster_package_repository }}"
  check_mode: true
  changed_when: false
  register: __kubernetes_upgrade_behind
  when: __cluster_system.packages_from == 'bundle'

- name: Check the bundle against the containerd that the host will have
  ansible.builtin.include_role:
    name: bundle
    tasks_from: check
  vars:
    __bundle_replaces_containerd: "{{ 'containerd' in __kubernetes_upgrade_old_engines }}"
