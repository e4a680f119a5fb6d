---
- name: Remove the last bundle's packages
  ansible.builtin.file:
    path: "{{ __bundle_folder }}"
    state: absent

- name: Make the repository's folder
  ansible.builtin.file:
    path: "{{ __bundle_folder }}"
    state: directory
    mode: "0755"

- name: Unpack the packages
  ansible.builtin.unarchive:
    src: "{{ cluster_bundle_dir }}/{{ __bundle_archive }}"
    dest: "{{ __bundle_folder }}"

- name: Mark the repository complete
  ansible.builtin.copy:
    content: ""
    dest: "{{ __bundle_stamp }}"
    mode: "0644"
