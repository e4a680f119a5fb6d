---
- name: Remove the last bundle's packages
  ansible.builtin.file:
    path: "{{ __cluster_package_repository }}"
    state: absent

- name: Make the repository's folder
  ansible.builtin.file:
    path: "{{ __cluster_package_repository }}"
    state: directory
    mode: "0755"

- name: Unpack the packages
  ansible.builtin.unarchive:
    src: "{{ cluster_bundle_dir }}/{{ __bundle_archive }}"
    dest: "{{ __cluster_package_repository }}"

- name: Mark the repository complete
  ansible.builtin.copy:
    content: ""
    dest: "{{ __bundle_stamp }}"
    mode: "0644"
