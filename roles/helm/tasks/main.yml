---
- name: Install Helm
  ansible.builtin.copy:
    src: "{{ cluster_bundle_dir }}/bin/helm"
    dest: "{{ helm_path }}"
    mode: "0755"
