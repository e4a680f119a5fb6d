---
- name: Check the inventory and every host
  hosts: all
  become: true
  any_errors_fatal: true
  roles:
    - {role: preflight, tags: [always, preflight]}
  tasks:
    - name: Check the virtual clusters
      ansible.builtin.import_role: {name: scheduler, tasks_from: check}
      tags: [always, preflight]

    - name: Check users, groups and volumes
      ansible.builtin.import_role: {name: users, tasks_from: check}
      tags: [always, preflight]
