---
- name: Require the nodes' names
  ansible.builtin.fail:
    msg: Name the nodes, as in `-e node_names=gpu3,gpu4`.
  when: __node_names | length == 0

- name: List the cluster's nodes
  ansible.builtin.command: "{{ __cluster_kubectl }} get nodes --output jsonpath={.items[*].metadata.name}"
  register: __node_list
  changed_when: false
  check_mode: false

# Later plays run on these groups.
- name: Sort the inventory's hosts into the named ones and the other nodes
  ansible.builtin.add_host:
    name: "{{ item }}"
    groups: "{{ 'named_nodes' if item in __node_names else 'other_nodes' }}"
  loop: "{{ groups.all | select('in', __node_names + __node_list.stdout.split()) }}"
  changed_when: false
