---
- name: Look for this bundle's package repository
  ansible.builtin.stat:
    path: "{{ __bundle_stamp }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  register: __bundle_repository
  when: __cluster_system.packages_from == 'bundle'

- name: Deliver the package repository
  ansible.builtin.include_tasks: deliver.yml
  when: __bundle_repository is not skipped and not __bundle_repository.stat.exists
