---
- name: Prepare the control host
  ansible.builtin.import_tasks: source.yml

- name: Let the control host copy its backups to the chosen hosts, and to no others
  backup_copy:
    state: "{{ 'present' if inventory_hostname in __maintenance_control.__maintenance_copy_hosts else 'absent' }}"
    folder: "{{ maintenance_copy_dir }}"
    address: "{{ cluster_address }}"
    port: "{{ maintenance_copy_port }}"
    ssh_key: "{{ __maintenance_control.__maintenance_source.ssh_key }}"
  register: __maintenance_copy
  when: not __maintenance_is_control and __cluster_control_host in ansible_play_hosts

- name: Set up the control host
  when: __maintenance_is_control
  any_errors_fatal: true
  block:
    - name: Find the key to the backups, or make the first
      backup_key:
        file: "{{ maintenance_backup_key_file }}"
        in_use: "{{ __maintenance_source.in_use or __maintenance_latest_key }}"
        may_change: "{{ maintenance_new_backup_key | bool }}"
      register: __maintenance_key

    - name: Say where a new key is # noqa: no-handler
      ansible.builtin.debug:
        msg: Backups cannot be restored without {{ maintenance_backup_key_file }}. Keep a copy of it somewhere safe.
      when: __maintenance_key is changed

    - name: Install jobkit-maintenance and its timers
      ansible.builtin.import_tasks: install.yml
      vars:
        __maintenance_timers: "{{ __maintenance_schedules }}"

    - name: Encrypt the backups of an earlier release
      ansible.builtin.include_tasks: run.yml
      vars:
        __maintenance_command: [encrypt-backups]
      when: __maintenance_source.has_plain and not ansible_check_mode

    - name: Copy the backups that exist, since the hosts that keep them may be new
      ansible.builtin.include_tasks: copy.yml
      when:
        - __maintenance_source.has_plain or (__maintenance_source.public_keys | length > 0 and __maintenance_installed is changed)
        - not ansible_check_mode
