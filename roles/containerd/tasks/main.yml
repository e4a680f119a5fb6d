---
- name: Refuse a limit on open files that no host could use
  ansible.builtin.fail:
    msg: containerd_open_files is {{ containerd_open_files }}. Choose a number from 1024 to 1048576.
  when: not 1024 <= containerd_open_files | int <= 1048576

- name: Install containerd
  bundled_packages:
    names: [containerd|containerd.io, iptables, iproute2]
    repository: "{{ __cluster_package_repository }}"

- name: Read which network plugins the host has
  ansible.builtin.slurp:
    src: "{{ __containerd_cni_stamp }}"
  register: __containerd_cni
  failed_when: false

- name: Install the bundle's network plugins
  ansible.builtin.include_tasks: cni.yml
  when: __containerd_cni.content | default('') | b64decode != __cluster_bundle.files['bin/cni-plugins.tar']

# Most CNIs add their programs to this folder, and expect the standard ones there.
- name: Put the standard network plugins where another CNI looks
  ansible.builtin.shell:
    cmd: |
      set -e
      mkdir -p /opt/cni/bin
      for program in {{ __cluster_system.cni_plugins_dir }}/*; do
        target=/opt/cni/bin/$(basename "$program")
        test -e "$target" || { cp "$program" /opt/cni/.partial; mv /opt/cni/.partial "$target"; }
      done
      touch /opt/cni/.jobkit-copied
    creates: /opt/cni/.jobkit-copied
  when: cluster_network == 'other'

- name: Read the settings that containerd has
  ansible.builtin.slurp:
    src: "{{ __containerd_path }}"
  register: __containerd_file
  failed_when: __containerd_file.content is undefined and 'not found' not in __containerd_file.msg | lower

# Ubuntu's package does not make it.
- name: Make the folder for the settings
  ansible.builtin.file:
    path: "{{ __containerd_path | dirname }}"
    state: directory
    mode: "0755"
  when: __containerd_file.content is undefined

- name: Merge ours into them
  ansible.builtin.copy:
    content: "# Role containerd merges its settings into this file. It keeps yours, but no comments.\n{{ __containerd_merged | to_toml }}"
    dest: "{{ __containerd_path }}"
    mode: "0644"
    backup: true
    validate: containerd --config %s config dump
  when: __containerd_merged != __containerd_existing

- name: Check what the file imports
  ansible.builtin.include_tasks: imports.yml
  when: __containerd_existing.imports | default([]) | length > 0

- name: Set the limits that tasks inherit
  ansible.builtin.template:
    src: "{{ __containerd_limits_path | basename }}"
    dest: "{{ __containerd_limits_path | dirname }}/"
    mode: "0644"
    directory_mode: "0755"

# Containers outlive a restart: each has a shim of its own.
- name: Run containerd
  current_service:
    name: containerd
    reads: ["{{ __containerd_path }}", /etc/containerd/conf.d, "{{ __containerd_limits_path }}"]
