---
- name: Back up the control host
  hosts: control
  become: true
  tasks:
    - name: Back up the control host
      ansible.builtin.import_role:
        name: maintenance
        tasks_from: backup
