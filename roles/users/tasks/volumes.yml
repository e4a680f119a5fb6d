---
# Such volumes ignore fsGroup. The parent folder is what keeps the hosts' own users out.
- name: Make a folder for each volume that names no place
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0777"
  loop: "{{ __users_plan.folders_to_make }}"

- name: Look for the folders that volumes name
  ansible.builtin.stat:
    path: "{{ item }}"
    follow: true
  loop: "{{ __users_plan.folders_to_find }}"
  register: __users_folders

# This is no error, because only the workers need the folder.
- name: Warn of folders that are missing
  ansible.builtin.debug:
    msg: >-
      Warning: users_volumes names {{ item }}, which is not a folder on {{ inventory_hostname }}.
      A task that mounts it cannot start on a host that lacks it. Check the path.
  loop: "{{ __users_plan.folders_to_find | difference(__users_found) }}"
  vars:
    __users_found: >-
      {{ __users_folders.results | selectattr('stat.exists') | selectattr('stat.isdir') | map(attribute='item') }}
