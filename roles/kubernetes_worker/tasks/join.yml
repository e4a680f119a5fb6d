---
- name: Read the control plane's version
  ansible.builtin.command: "{{ __cluster_kubectl }} get --raw /version"
  delegate_to: "{{ __cluster_control_host }}"
  register: __kubernetes_worker_server
  changed_when: false
  check_mode: false

- name: Refuse to join with another version
  ansible.builtin.fail:
    msg: >-
      The cluster runs Kubernetes {{ __kubernetes_worker_version }}, and the bundle has
      {{ __cluster_bundle.kubernetes }}. Use the cluster's bundle, or run playbooks/upgrade.yml first.
  vars:
    __kubernetes_worker_version: "{{ (__kubernetes_worker_server.stdout | from_json).gitVersion }}"
  when: __kubernetes_worker_version != __cluster_bundle.kubernetes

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
  ansible.builtin.shell:
    cmd: |
      file=$(mktemp) && trap 'rm "$file"' EXIT && cat >"$file"
      /usr/local/bin/kubeadm join --config "$file" --skip-phases preflight
    # On standard input, which keeps the token out of Ansible's output.
    stdin: "{{ __kubernetes_worker_join.stdout | join_configuration(inventory_hostname, cluster_wait_seconds) | to_json }}"
  register: __kubernetes_worker_result
  until: "'already exists in the cluster' not in __kubernetes_worker_result.stderr"
  retries: 30
  delay: 3
  changed_when: true
  when: not ansible_check_mode
