---
- name: Make a short-lived token
  ansible.builtin.command: /usr/local/bin/kubeadm token create --ttl {{ kubernetes_worker_token_lifetime }} --print-join-command
  delegate_to: "{{ __cluster_control_host }}"
  register: __kubernetes_worker_join
  changed_when: true
  no_log: true

# kubeadm refuses to join under the name of a node that is still Ready. Pods run on without their kubelet.
- name: Stop a kubelet that has lost its configuration
  ansible.builtin.systemd_service:
    name: kubelet
    state: stopped

- name: Run kubeadm
  ansible.builtin.command:
    cmd: sh -s -- --node-name {{ inventory_hostname }} --skip-phases preflight
    # On standard input, which keeps the token out of Ansible's output.
    stdin: /usr/local/bin/{{ __kubernetes_worker_join.stdout | trim }} "$@"
  register: __kubernetes_worker_result
  until: "'already exists in the cluster' not in __kubernetes_worker_result.stderr"
  retries: 30
  delay: 3
  changed_when: true
