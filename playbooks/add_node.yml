---
# Put the hosts in the inventory, then: ansible-playbook playbooks/add_node.yml -e node_names=gpu3,gpu4
# Does what site.yml does for a worker. The other hosts only learn of the new ones.
- name: Find the new hosts
  hosts: control
  become: true
  any_errors_fatal: true
  roles: [node]
  tasks:
    - name: Refuse names that are not in the inventory
      ansible.builtin.fail:
        msg: >-
          Add {{ __node_names | difference(groups[cluster_worker_group]) | join(', ') }} to the inventory's group
          '{{ cluster_worker_group }}' first.
      when: __node_names is not subset(groups[cluster_worker_group])

- name: Check the new hosts
  hosts: control:named_nodes
  become: true
  any_errors_fatal: true
  roles: [preflight]

- name: Install and join the new hosts
  hosts: named_nodes:!control
  become: true
  any_errors_fatal: true
  roles:
    - bundle
    - containerd
    - docker
    - registry_trust
    - shared_mount
    - kubernetes_node
    - kubernetes_worker

- name: Connect the nodes
  hosts: named_nodes:other_nodes
  become: true
  roles: [pod_network]

- name: Open the new nodes to jobs
  hosts: named_nodes
  become: true
  roles: [simulated_gpus]
  tasks:
    - name: Wait until the node is Ready
      ansible.builtin.command: "{{ __cluster_kubectl }} wait node/{{ inventory_hostname }} --for=condition=Ready --timeout=300s"
      delegate_to: "{{ __cluster_control_host }}"
      changed_when: false
