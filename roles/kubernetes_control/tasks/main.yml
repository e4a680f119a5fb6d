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
  ansible.builtin.import_tasks: addons.yml

# kubeadm adds this taint, and never takes it away.
- name: Open a control host that has become a worker to jobs
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} taint node {{ inventory_hostname }} node-role.kubernetes.io/control-plane:NoSchedule-
  register: __kubernetes_control_taint
  changed_when: __kubernetes_control_taint.rc == 0
  failed_when: __kubernetes_control_taint.rc != 0 and 'not found' not in __kubernetes_control_taint.stderr
  when: inventory_hostname in groups[cluster_worker_group] and not ansible_check_mode

- name: Hand out the administrator's kubeconfig
  ansible.builtin.import_tasks: kubeconfig.yml
