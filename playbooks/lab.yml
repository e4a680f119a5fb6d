---
- name: Start the lab's bare hosts
  hosts: localhost
  connection: local
  tasks:
    - name: Start the lab's bare hosts
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, jobkit_ops.lab, up]
      register: __result
      changed_when: "'already' not in __result.stdout"
