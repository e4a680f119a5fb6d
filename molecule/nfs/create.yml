---
- name: Boot the virtual machines
  hosts: localhost
  connection: local
  tasks:
    - name: Boot the virtual machines
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.vm, nfs, "{{ item }}"]
        chdir: "{{ playbook_dir }}/../.."
      loop: [down, up]
      changed_when: true
