---
- name: Find users' folders
  ansible.builtin.command: "{{ __cluster_kubectl }} get persistentvolumes --output json"
  register: __users_persistent_volumes
  changed_when: false
  check_mode: false

- name: Limit what each user and each shared volume may hold
  folder_quotas:
    parent: "{{ cluster_nfs_export | normpath }}/{{ __cluster_volumes_dir | basename }}"
    limits: "{{ __users_persistent_volumes.stdout | folder_limits(__users_plan, __cluster_volumes_dir) }}"
  delegate_to: "{{ __cluster_storage_host }}"
