---
- name: Remove the lab
  hosts: localhost
  connection: local
  tasks:
    - name: Remove the lab
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, jobkit_ops.lab, down]
      register: __result
      changed_when: "'already' not in __result.stdout"
