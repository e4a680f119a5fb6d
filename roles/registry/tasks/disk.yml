---
- name: Install the tools for a disk file
  bundled_packages:
    names: [xfsprogs]
    repository: "{{ __cluster_package_repository }}"

- name: Keep images from filling the system's disk
  ansible.builtin.include_role:
    name: disk_file
    apply: {tags: [registry]}
  vars:
    __disk_file_wanted:
      folder: "{{ registry_data_dir }}"
      gib: "{{ registry_disk_gib }}"
      setting: registry_disk_gib
      share: 0.3
      # There is room for the next release's images beside this one's.
      least_bytes: "{{ 2 * __registry_bundled_bytes | int }}"
      service: docker-registry
