---
- name: Clean the registry
  ansible.builtin.import_tasks: run.yml
  vars:
    __maintenance_command: >-
      {{ ['clean-registry', '--keep-days=' ~ maintenance_clean_keep_days]
         + (['--named-too'] if maintenance_clean_named_too | bool else [])
         + (['--dry-run'] if ansible_check_mode else []) }}
