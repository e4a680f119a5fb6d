---
# The roles nfs_server and registry include this, with __disk_file_wanted. They install xfsprogs.
- name: Set room aside for {{ __disk_file_wanted.folder }}
  disk_file:
    folder: "{{ __disk_file_wanted.folder }}"
    gib: "{{ __disk_file_wanted.gib | string }}"
    setting: "{{ __disk_file_wanted.setting }}"
    share: "{{ __disk_file_wanted.share }}"
    least_bytes: "{{ __disk_file_wanted.least_bytes | default(0) }}"
  register: __disk_file

- name: Mount the disk file
  ansible.builtin.include_tasks: mount.yml
  when: __disk_file.file | length > 0
