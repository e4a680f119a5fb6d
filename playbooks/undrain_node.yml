---
# ansible-playbook playbooks/undrain_node.yml -e node_names=gpu3
- name: Open the nodes again
  hosts: control
  become: true
  roles: [node]
  tasks:
    - name: Check the names
      ansible.builtin.import_role:
        name: node
        tasks_from: require_nodes

    - name: Let jobs onto the nodes
      ansible.builtin.command: "{{ __cluster_kubectl }} uncordon {{ __node_names | join(' ') }}"
      register: __result
      changed_when: __result.stdout is search('(?<!already) uncordoned')
