---
- name: Read the node
  ansible.builtin.command: "{{ __cluster_kubectl }} get node {{ inventory_hostname }} --output json --ignore-not-found"
  delegate_to: "{{ __cluster_control_host }}"
  register: __kubernetes_upgrade_found
  changed_when: false
  check_mode: false

- name: Upgrade the node, if it has joined and is behind
  when:
    - __kubernetes_upgrade_found.stdout | length > 0
    - >-
      __kubernetes_upgrade_kubelet != __cluster_bundle.kubernetes
      or __kubernetes_upgrade_old_engines | length > 0
      or __kubernetes_upgrade_mark in __kubernetes_upgrade_node.metadata.annotations | default({})
  block:
    - name: Say what will change
      ansible.builtin.debug:
        msg: >-
          {{ inventory_hostname }} {{ 'stays at' if __kubernetes_upgrade_kubelet == __cluster_bundle.kubernetes
          else 'goes from ' ~ __kubernetes_upgrade_kubelet ~ ' to' }} {{ __cluster_bundle.kubernetes }}{{
          ", and gets the bundle's " ~ __kubernetes_upgrade_old_engines | join(', ') if __kubernetes_upgrade_old_engines else '' }}.
      changed_when: true

    - name: Drain the node and replace its engines and kubelet
      ansible.builtin.include_tasks: kubelet.yml
      when: not ansible_check_mode
