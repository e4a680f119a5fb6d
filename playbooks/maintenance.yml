---
- name: Schedule backups and certificate renewal
  hosts: "{{ __maintenance_hosts | default('all') }}"
  become: true
  roles:
    - {role: maintenance, tags: [maintenance]}
