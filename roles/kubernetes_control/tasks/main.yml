---
- name: Describe the cluster to kubeadm
  ansible.builtin.template:
    src: kubeadm.yaml.j2
    dest: "{{ __kubernetes_control_config }}"
    mode: "0644"
    validate: /usr/local/bin/kubeadm config validate --config %s

- name: Check that the control plane is complete and current
  ansible.builtin.command:
    argv: "{{ ['sh', '-c', __kubernetes_control_probe, __kubernetes_control_config] + __kubernetes_control_files }}"
    expand_argument_vars: false
  register: __kubernetes_control_check
  changed_when: false
  failed_when: false
  check_mode: false

- name: Run kubeadm
  ansible.builtin.include_tasks: init.yml
  when: __kubernetes_control_check.rc != 0

- name: Adjust kubeadm's add-ons
  ansible.builtin.command:
    argv: >-
      {{ __cluster_kubectl.split()
         + ['--namespace=kube-system', 'patch', item.resource, '--patch', item.patch | to_json] }}
  loop: "{{ [__kubernetes_control_corefile] + kubernetes_control_patches }}"
  loop_control:
    label: "{{ item.resource }}"
  register: __kubernetes_control_patch
  changed_when: "'no change' not in __kubernetes_control_patch.stdout"
  # The API server may be starting, after a repair or a reboot.
  until: __kubernetes_control_patch.rc == 0
  retries: 60
  delay: 2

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
