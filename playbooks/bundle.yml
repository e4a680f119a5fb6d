---
- name: Build the bundle
  hosts: localhost
  connection: local
  tasks:
    - name: Build the bundle
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, jobkit_ops.bundle, build]
      register: __result
      changed_when: "'assembling' in __result.stderr"
