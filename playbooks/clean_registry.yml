---
- name: Remove the images that nothing needs
  hosts: control
  become: true
  tasks:
    - name: Remove the images that nothing needs
      ansible.builtin.import_role:
        name: maintenance
        tasks_from: clean
