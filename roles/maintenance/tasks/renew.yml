---
- name: Renew the certificates
  ansible.builtin.import_tasks: run.yml
  vars:
    __maintenance_command: >-
      {{ ['renew-certificates'] + (['--force'] if maintenance_renew_all | bool else [])
         + (['--dry-run'] if ansible_check_mode else []) }}
