---
# Takes __node_draining, a list of nodes. Jobs go first, while the scheduler is sure to be there to halt them.
- name: Halt the jobs on the nodes, and keep new ones off
  ansible.builtin.command: "{{ __node_drain }} --pod-selector=jobkit.dev/uid {{ __node_draining | join(' ') }}"
  delegate_to: "{{ __cluster_control_host }}"
  register: __node_halted
  changed_when: "'evicting' in __node_halted.stdout or __node_halted.stdout is search('(?<!already) cordoned')"
  when: __node_draining | length > 0

# The platform's own pods stay on the control host: there may be nowhere else for them. A dead host confirms nothing.
- name: Move the other pods off the nodes
  ansible.builtin.command: "{{ __node_drain }} --skip-wait-for-delete-timeout=10 {{ __node_workers | join(' ') }}"
  delegate_to: "{{ __cluster_control_host }}"
  vars:
    __node_workers: "{{ __node_draining | difference([__cluster_control_host]) }}"
  register: __node_moved
  changed_when: "'evicting' in __node_moved.stdout"
  when: __node_workers | length > 0
