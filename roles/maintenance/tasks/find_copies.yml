---
# A restore looks on every host, since the copy may be where an earlier inventory had it.
- name: Prepare the control host
  ansible.builtin.import_tasks: source.yml

- name: Look for a copy of the backups
  backup_copy:
  register: __maintenance_found
  when: not __maintenance_is_control

- name: Let the control host fetch from it
  backup_copy:
    state: present
    folder: "{{ __maintenance_found.folder }}"
    address: "{{ cluster_address }}"
    port: "{{ maintenance_copy_port }}"
    ssh_key: "{{ __maintenance_control.__maintenance_source.ssh_key }}"
  register: __maintenance_copy
  when: __maintenance_found.public_keys | default({}) | length > 0
