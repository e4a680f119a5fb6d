---
- name: Read the control plane's version
  ansible.builtin.command: "{{ __cluster_kubectl }} get --raw /version"
  delegate_to: "{{ __cluster_control_host }}"
  register: __kubernetes_upgrade_server
  changed_when: false

- name: Refuse to overtake the control plane
  ansible.builtin.fail:
    msg: The control plane has to be upgraded first. Add {{ __cluster_control_host }} to --limit.
  when: (__kubernetes_upgrade_server.stdout | from_json).gitVersion != __cluster_bundle.kubernetes

- name: Note that the upgrade is what cordons the node
  ansible.builtin.command: "{{ __cluster_kubectl }} annotate --overwrite node {{ inventory_hostname }} {{ __kubernetes_upgrade_mark }}=true"
  delegate_to: "{{ __cluster_control_host }}"
  register: __kubernetes_upgrade_marking
  changed_when: true
  when: not __kubernetes_upgrade_node.spec.unschedulable | default(false)

- name: Drain the node
  ansible.builtin.include_role:
    name: node
    tasks_from: drain
  vars:
    __node_draining: ["{{ inventory_hostname }}"]

- name: Upgrade the engines
  ansible.builtin.include_tasks: engines.yml
  when: __cluster_system.packages_from == 'bundle'

- name: Upgrade the kubelet's configuration
  when: inventory_hostname != __cluster_control_host
  block:
    - name: Install the new kubeadm
      ansible.builtin.copy:
        src: "{{ cluster_bundle_dir }}/bin/kubeadm"
        dest: /usr/local/bin/kubeadm
        mode: "0755"

    - name: Fetch the kubelet's new configuration
      ansible.builtin.command: /usr/local/bin/kubeadm upgrade node --skip-phases=preflight
      changed_when: true

- name: Replace the kubelet
  ansible.builtin.include_role:
    name: kubernetes_node
  vars:
    __kubernetes_node_drained: true

# A kubelet of another minor version starts the control plane's containers anew, a moment after its own start.
- name: Wait until the API server has stayed ready for a while
  ansible.builtin.shell: |
    steady=0
    for _ in $(seq {{ kubernetes_upgrade_ready_seconds }}); do
      {{ __cluster_kubectl }} get --raw /readyz >/dev/null && steady=$((steady + 1)) || steady=0
      [ "$steady" -lt 20 ] || exit 0
      sleep 1
    done
    exit 1
  changed_when: false
  when: inventory_hostname == __cluster_control_host

- name: Wait until the node is Ready at the new version
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} wait node/{{ inventory_hostname }} --timeout={{ kubernetes_upgrade_ready_seconds }}s {{ item }}
  loop:
    - --for=jsonpath={.status.nodeInfo.kubeletVersion}={{ __cluster_bundle.kubernetes }}
    - --for=condition=Ready
  delegate_to: "{{ __cluster_control_host }}"
  changed_when: false

- name: Let jobs onto the node again
  ansible.builtin.command:
    argv: "{{ __cluster_kubectl.split() + ['patch', 'node', inventory_hostname, '--patch', __kubernetes_upgrade_open | to_json] }}"
  vars:
    __kubernetes_upgrade_open:
      metadata:
        annotations: "{{ {__kubernetes_upgrade_mark: none} }}"
      spec: {unschedulable: false}
  delegate_to: "{{ __cluster_control_host }}"
  changed_when: true
  when: >-
    __kubernetes_upgrade_marking is changed
    or __kubernetes_upgrade_mark in __kubernetes_upgrade_node.metadata.annotations | default({})
