---
# A worker that fails or does not answer holds up no other host. This says which were left behind.
- name: Check that every node is up
  hosts: control:workers
  become: true
  roles:
    - {role: cluster, tags: [always]}
  tasks:
    # A node that has only just died still counts as Ready.
    - name: Connect to the host
      ansible.builtin.ping:
      tags: [users]

    - name: Wait until the node is Ready
      ansible.builtin.command: >-
        {{ __cluster_kubectl }} wait node/{{ inventory_hostname }} --for=condition=Ready --timeout={{ cluster_wait_seconds }}s
      delegate_to: "{{ __cluster_control_host }}"
      changed_when: false
      tags: [users]

    - name: Name the hosts that were left behind # noqa: run-once[task]
      ansible.builtin.debug:
        msg: >-
          Not up to date: {{ ansible_play_hosts_all | difference(ansible_play_hosts) | sort | join(', ') }}.
          The other hosts are. The cause is further up; mend it, and run this again.
      run_once: true
      when: ansible_play_hosts != ansible_play_hosts_all and not ansible_check_mode
      tags: [always]
