---
- name: Restore the database
  ansible.builtin.import_role:
    name: maintenance
    tasks_from: run
  vars:
    __maintenance_command: [restore, etcd, "{{ __restore_name }}"]
    __maintenance_quiet: true
