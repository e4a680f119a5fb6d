---
- name: Remove the virtual machines
  hosts: localhost
  connection: local
  tasks:
    - name: Remove the virtual machines
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.vm, nfs, down]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
