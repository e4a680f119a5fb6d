---
- name: Look at the disk, and at the folder that it would cover
  ansible.builtin.shell:
    cmd: |
      test -b "$disk" || { echo "$disk is not a disk. Correct nfs_server_device." >&2; exit 1; }
      if ! mountpoint -q "$folder" && [ -n "$(ls -A "$folder" 2>/dev/null)" ]; then
        echo "$folder holds files, which $disk would hide. Move them first." >&2; exit 1
      fi
      identity() { blkid --probe --match-tag=UUID --output=value "$1"; }
      mounted=$(findmnt --noheadings --nofsroot --output SOURCE --mountpoint "$folder")
      if [ -n "$mounted" ] && [ "$(identity "$mounted")" != "$(identity "$disk")" ]; then
        echo "$folder is on $mounted, which $disk would replace. Name that disk, best by its path in" \
          "/dev/disk/by-id. To move to another, copy the files and mount it there first." >&2; exit 1
      fi
      if found=$(blkid --probe --output export "$disk"); then echo "$found"; else [ $? = 2 ]; fi
  environment:
    disk: "{{ nfs_server_device }}"
    folder: "{{ cluster_nfs_export }}"
  register: __nfs_server_disk
  changed_when: false
  check_mode: false

# Only XFS holds root to a folder's quota, and many images write as root.
- name: Format a blank disk
  ansible.builtin.command:
    argv: [mkfs.xfs, -q, "{{ nfs_server_device }}"]
  changed_when: true
  when: not __nfs_server_disk.stdout

# Disks can change names from one boot to the next.
- name: Read the file system's identity
  ansible.builtin.command:
    argv: [blkid, --probe, --match-tag=UUID, --output=value, "{{ nfs_server_device }}"]
  register: __nfs_server_identity
  changed_when: false
  failed_when: false

- name: Refuse a disk that holds something else
  ansible.builtin.fail:
    msg: "{{ nfs_server_device }} is neither blank nor a file system. Name one of its partitions, or wipe it."
  when: __nfs_server_disk.stdout | length > 0 and 'USAGE=filesystem' not in __nfs_server_disk.stdout

- name: Mount the disk now and at every boot
  ansible.posix.mount:
    src: UUID={{ __nfs_server_identity.stdout }}
    path: "{{ cluster_nfs_export }}"
    fstype: auto
    opts: "{{ 'prjquota' if __nfs_server_is_xfs else 'defaults' }},nofail,x-systemd.before=nfs-server.service"
    passno: "2"
    state: mounted
  vars:
    __nfs_server_is_xfs: "{{ not __nfs_server_disk.stdout or 'TYPE=xfs' in __nfs_server_disk.stdout_lines }}"
  when: not ansible_check_mode
