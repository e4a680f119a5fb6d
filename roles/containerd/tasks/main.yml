---
- name: Install containerd
  bundled_packages:
    names: [containerd|containerd.io, containernetworking-plugins, iptables, iproute2]
    repository: "{{ __cluster_package_repository }}"

- name: Configure containerd
  ansible.builtin.template:
    src: config.toml.j2
    dest: /etc/containerd/config.toml
    mode: "0644"
    backup: true
    validate: containerd --config %s config dump

- name: Run containerd
  current_service:
    name: containerd
    reads: [/etc/containerd/config.toml]
