---
- name: Make the folder for backups
  ansible.builtin.file:
    path: "{{ maintenance_backup_dir }}"
    state: directory
    mode: "0700"

- name: Install jobkit-maintenance and its timers
  ansible.builtin.import_tasks: install.yml
  vars:
    __maintenance_timers: "{{ __maintenance_schedules }}"
