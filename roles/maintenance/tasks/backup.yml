---
- name: Back up
  ansible.builtin.import_tasks: run.yml
  vars:
    __maintenance_command: [backup]
  when: not ansible_check_mode
