---
- name: Refuse to change the version of a node that has not been drained
  ansible.builtin.shell:
    cmd: |
      [ -e /etc/kubernetes/kubelet.conf ] && version=$(/usr/local/bin/kubelet --version) || exit 0
      [ "$version" = "Kubernetes {{ __cluster_bundle.kubernetes }}" ] && exit 0
      echo "This node runs $version, and the bundle has {{ __cluster_bundle.kubernetes }}." \
        "Use the bundle that it was installed from, or run playbooks/upgrade.yml." >&2
      exit 1
  changed_when: false
  check_mode: false
  when: not __kubernetes_node_drained | default(false)

- name: Install the kubelet's helpers
  bundled_packages:
    names: [conntrack, kmod]
    repository: "{{ __cluster_package_repository }}"

- name: Install the kubelet, kubeadm and kubectl
  ansible.builtin.copy:
    src: "{{ cluster_bundle_dir }}/bin/{{ item }}"
    dest: /usr/local/bin/{{ item }}
    mode: "0755"
  loop: "{{ ['kubelet', 'kubeadm'] + (['kubectl'] if inventory_hostname == __cluster_control_host else []) }}"

- name: Resolve the API server's name
  ansible.builtin.lineinfile:
    path: /etc/hosts
    regexp: '\s{{ cluster_api_name | regex_escape }}$'
    line: "{{ cluster_api_address }} {{ cluster_api_name }}"
  when: kubernetes_node_edit_hosts_file | bool

- name: Configure the kubelet
  ansible.builtin.template:
    src: "{{ item.name }}"
    dest: "{{ item.folder }}/"
    mode: "0644"
    directory_mode: "0755"
  loop:
    - {name: kubelet.service, folder: /etc/systemd/system}
    - {name: 50-jobkit.conf, folder: /etc/kubernetes/kubelet.conf.d}

# Until kubeadm has written its part of the configuration, the unit's condition keeps it from starting.
- name: Run the kubelet
  current_service:
    name: kubelet
    reads: [/etc/kubernetes/kubelet.conf.d/50-jobkit.conf, /usr/local/bin/kubelet]
    once_exists: /var/lib/kubelet/config.yaml
