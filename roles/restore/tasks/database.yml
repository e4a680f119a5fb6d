---
- name: Restore the database, without the credentials that were revoked since
  ansible.builtin.import_role:
    name: maintenance
    tasks_from: run
  vars:
    __maintenance_command: [restore, etcd, "{{ __restore_name }}"]
    __maintenance_input: "{{ __restore_input }}"
