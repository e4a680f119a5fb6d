---
- name: Boot the virtual machines
  hosts: localhost
  connection: local
  tasks:
    - name: Boot the virtual machines
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.vm, up]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
