---
- name: Make the folder for the network plugins
  ansible.builtin.file:
    path: "{{ __cluster_system.cni_plugins_dir }}"
    state: directory
    mode: "0755"

- name: Unpack the network plugins
  ansible.builtin.unarchive:
    src: "{{ cluster_bundle_dir }}/bin/cni-plugins.tar"
    dest: "{{ __cluster_system.cni_plugins_dir }}"
  when: not ansible_check_mode

- name: Record which plugins those are
  ansible.builtin.copy:
    content: "{{ __cluster_bundle.files['bin/cni-plugins.tar'] }}"
    dest: "{{ __containerd_cni_stamp }}"
    mode: "0644"
