---
- name: Turn on the firewall, which the install must work with
  hosts: all
  tasks:
    - name: Start firewalld
      ansible.builtin.systemd_service:
        name: firewalld
        state: started
