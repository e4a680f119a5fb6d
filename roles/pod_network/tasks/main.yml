---
- name: Read each node's pod subnet # noqa: run-once[task]
  ansible.builtin.command: "{{ __cluster_kubectl }} get nodes --output json"
  delegate_to: "{{ __cluster_control_host }}"
  run_once: true
  register: __pod_network_nodes
  until: __pod_network_nodes.rc == 0 and ansible_play_hosts is subset(__pod_network_nodes.stdout | pod_routes | list)
  retries: "{{ cluster_wait_seconds | int }}"
  delay: 1
  changed_when: false
  check_mode: false
  ignore_errors: true # only the host that is missing is failed, below
  when: __pod_network_built_in

# The list is megabytes long with 200 nodes, so it is not read anew for each of them.
- name: Work out the routes # noqa: run-once[task]
  ansible.builtin.set_fact:
    __pod_network_routes: "{{ __pod_network_nodes.stdout | pod_routes }}"
  run_once: true
  when: __pod_network_built_in

- name: Report a node that has not registered
  ansible.builtin.fail:
    msg: "{{ inventory_hostname }} has not registered with the cluster. See `journalctl -u kubelet` there."
  when: __pod_network_built_in and inventory_hostname not in __pod_network_routes

- name: Install nftables
  bundled_packages:
    names: [nftables]
    repository: "{{ __cluster_package_repository }}"
  when: __pod_network_built_in

- name: Install the plugin that keeps users apart
  ansible.builtin.copy:
    src: isolation.py
    dest: "{{ __pod_network_plugin }}"
    mode: "0755"
  when: __pod_network_built_in

# With the users too, so that no two of them get one tag.
- name: Name the users for that plugin
  ansible.builtin.template:
    src: "{{ __pod_network_isolation_file | basename }}"
    dest: "{{ __pod_network_isolation_file | dirname }}/"
    mode: "0644"
    directory_mode: "0755"
  when: __pod_network_built_in
  tags: [users]

- name: Describe the pod network
  ansible.builtin.template:
    src: "{{ item.name }}"
    dest: "{{ item.folder }}/"
    mode: "0644"
    directory_mode: "0755"
  loop: "{{ __pod_network_files | selectattr('wanted') }}"

- name: Make way for another network plugin
  ansible.builtin.file:
    path: "{{ item.folder }}/{{ item.name }}"
    state: absent
  loop: "{{ __pod_network_files | rejectattr('wanted') }}"

- name: Set up routes and rules now and at every boot
  current_service:
    name: jobkit-pod-network
    reads: [/etc/jobkit/pod-network.sh]

- name: Restore lost routes and rules, and have containerd read the description
  ansible.builtin.command: sh /etc/jobkit/pod-network.sh --reread
  register: __pod_network_repair
  changed_when: __pod_network_repair.stdout | length > 0
