---
- name: Read the administrator's credentials
  ansible.builtin.slurp:
    src: /etc/kubernetes/admin.conf
  register: __kubernetes_control_admin
  no_log: true

- name: Write the administrator's kubeconfig
  ansible.builtin.template:
    src: admin.kubeconfig
    dest: "{{ cluster_state_dir }}/"
    mode: "0600"
    directory_mode: "0700"
  delegate_to: localhost
  become: false
  diff: false
