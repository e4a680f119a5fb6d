---
- name: Schedule backups and certificate renewal
  hosts: control
  become: true
  any_errors_fatal: true
  roles:
    - {role: maintenance, tags: [maintenance]}
