---
# ansible-playbook playbooks/remove_node.yml -e node_names=gpu3
- name: Drain the nodes
  hosts: control
  become: true
  any_errors_fatal: true
  roles: [node]
  tasks:
    - name: Refuse to remove the control host
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }} is the control host. To take the whole cluster down, run playbooks/reset.yml."
      when: inventory_hostname in __node_names

    # A worker that is no longer a node may be left from an interrupted run.
    - name: Check the names
      ansible.builtin.import_role:
        name: node
        tasks_from: require_nodes
      vars:
        __node_also_accepted: "{{ groups[cluster_worker_group] }}"

    - name: Drain the nodes
      ansible.builtin.import_role:
        name: node
        tasks_from: drain
      vars:
        __node_draining: "{{ __node_names | intersect(__node_list.stdout.split()) }}"

- name: Take the cluster off the hosts that still answer
  hosts: named_nodes
  become: true
  any_errors_fatal: true
  tasks:
    - name: Connect to the host
      ansible.builtin.ping:
      register: __connection
      ignore_unreachable: true
      any_errors_fatal: false # or an unreachable host would end the play

    - name: Reset the host
      ansible.builtin.include_role:
        name: reset
      when: __connection.ping is defined

    - name: Say that the host was left as it is
      ansible.builtin.debug:
        msg: >-
          {{ inventory_hostname }} does not answer, and still holds its credentials.
          If it comes back, remove it again.
      when: __connection.ping is undefined

- name: Forget the nodes
  hosts: control
  become: true
  roles: [cluster]
  tasks:
    - name: Delete the nodes
      ansible.builtin.command: "{{ __cluster_kubectl }} delete node --ignore-not-found {{ __names | join(' ') }}"
      vars:
        __names: "{{ (node_names.split(',') if node_names is string else node_names) | map('trim') | select }}"
      register: __result
      changed_when: "'deleted' in __result.stdout"

    - name: Say what is left to do
      ansible.builtin.debug:
        msg: Now delete the hosts from the inventory and run site.yml, which would otherwise add them again.
