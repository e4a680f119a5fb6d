---
- name: Install the NFS client
  bundled_packages:
    names: [nfs-common]
    repository: "{{ __cluster_package_repository }}"

# As after the server's files were put back on another disk. Such a mount never recovers.
- name: Drop a stale mount
  ansible.builtin.shell: |
    case $(LC_ALL=C timeout 20 ls "$folder" 2>&1 >/dev/null) in
      *"Stale file handle"*) umount --lazy "$folder" && echo dropped ;;
    esac
  environment:
    folder: "{{ cluster_shared_mount | normpath }}"
  register: __nfs_client_stale
  changed_when: __nfs_client_stale.stdout | length > 0
  when: __cluster_survey.shared_source | length > 0

- name: Mount it now
  ansible.builtin.include_tasks: mount.yml
  when: not __cluster_survey.shared_source or __nfs_client_stale is changed

# Second, so that what cannot be mounted never reaches /etc/fstab. `mounted` would remount after a change, under running jobs.
- name: Mount it at every boot
  ansible.posix.mount:
    src: "{{ __nfs_client_source }}"
    path: "{{ cluster_shared_mount | normpath }}"
    fstype: "{{ 'none' if __nfs_client_is_server else 'nfs' }}"
    opts: "{{ __nfs_client_boot_options }}"
    state: present
