---
- name: Prepare the control host
  when: __maintenance_is_control
  any_errors_fatal: true
  block:
    - name: Refuse a place for the copy that is no other host
      ansible.builtin.fail:
        msg: >-
          maintenance_copy_hosts must be a list of hosts in the inventory other than {{ inventory_hostname }},
          and is {{ maintenance_copy_hosts | to_json }}.
      when: maintenance_copy_hosts is string or maintenance_copy_hosts is not subset(groups.all | difference([inventory_hostname]))

    - name: Make the folder for backups, and the key that copies them
      backup_source:
        backup_dir: "{{ maintenance_backup_dir }}"
        settings_dir: "{{ __maintenance_settings_dir }}"
      register: __maintenance_source

    - name: Tell the other hosts which of them keep a copy
      ansible.builtin.set_fact:
        __maintenance_copy_hosts: "{{ maintenance_copy_hosts }}"
