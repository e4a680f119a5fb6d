---
- name: Ask who has a former user's name
  hosts: control
  any_errors_fatal: true
  tasks:
    - name: Ask who has a former user's name
      ansible.builtin.import_role:
        name: users
        tasks_from: ask
      when: __users_former is defined
      tags: [users]
