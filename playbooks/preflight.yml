---
- name: Check the inventory and every host
  hosts: all
  become: true
  any_errors_fatal: true
  roles:
    - {role: preflight, tags: [always, preflight]}
