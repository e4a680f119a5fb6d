---
- name: Install the NFS client
  bundled_packages:
    names: [nfs-common]
    repository: "{{ __cluster_package_repository }}"

- name: Mount it now
  ansible.builtin.include_tasks: mount.yml
  when: not __cluster_survey.shared_source

# Second, so that what cannot be mounted never reaches /etc/fstab. `mounted` would remount after a change, under running jobs.
- name: Mount it at every boot
  ansible.posix.mount:
    src: "{{ __nfs_client_source }}"
    path: "{{ cluster_shared_mount | normpath }}"
    fstype: "{{ 'none' if __nfs_client_is_server else 'nfs' }}"
    opts: "{{ __nfs_client_boot_options }}"
    state: present
