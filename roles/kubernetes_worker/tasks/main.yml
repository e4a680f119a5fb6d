---
- name: Check whether the host has joined
  ansible.builtin.command: ls /etc/kubernetes/kubelet.conf /etc/kubernetes/pki/ca.crt /var/lib/kubelet/config.yaml
  register: __kubernetes_worker_check
  changed_when: false
  failed_when: false
  check_mode: false

- name: Join the cluster
  ansible.builtin.include_tasks: join.yml
  when: __kubernetes_worker_check.rc != 0
