---
- name: Back up
  ansible.builtin.import_tasks: run.yml
  vars:
    __maintenance_command: [backup]
  when: not ansible_check_mode

# A reset or an upgrade must not rely on a backup that nobody can open.
- name: Check that this machine could restore it
  when: not ansible_check_mode
  block:
    - name: Read which key it is encrypted to
      backup_source:
        backup_dir: "{{ maintenance_backup_dir }}"
        settings_dir: "{{ __maintenance_settings_dir }}"
      register: __maintenance_source

    - name: Look for that key
      backup_key:
        file: "{{ maintenance_backup_key_file }}"
        in_use: "{{ __maintenance_source.in_use }}"
        may_change: false
      when: __maintenance_source.in_use | length > 0
