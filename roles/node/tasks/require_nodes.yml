---
- name: Refuse names that are not nodes
  ansible.builtin.fail:
    msg: >-
      The cluster has no node {{ __node_names | difference(__node_known) | join(', ') }}.
      Choose from: {{ __node_list.stdout.split() | join(', ') }}.
  vars:
    __node_known: "{{ __node_list.stdout.split() + __node_also_accepted | default([]) }}"
  when: __node_names is not subset(__node_known)
