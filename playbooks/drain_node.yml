---
# ansible-playbook playbooks/drain_node.yml -e node_names=gpu3
- name: Drain the nodes
  hosts: control
  become: true
  roles: [node]
  tasks:
    - name: Check the names
      ansible.builtin.import_role:
        name: node
        tasks_from: require_nodes

    - name: Drain the nodes
      ansible.builtin.import_role:
        name: node
        tasks_from: drain
      vars:
        __node_draining: "{{ __node_names }}"
