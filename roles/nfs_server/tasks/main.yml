---
- name: Install the NFS server
  bundled_packages:
    names: [nfs-kernel-server, xfsprogs]
    repository: "{{ __cluster_package_repository }}"

- name: Mount the data disk
  ansible.builtin.include_tasks: disk.yml
  when: nfs_server_device | length > 0

- name: Keep users' files from filling the system's disk
  ansible.builtin.include_role:
    name: disk_file
    apply: {tags: [nfs_server]}
  vars:
    __disk_file_wanted:
      folder: "{{ cluster_nfs_export }}"
      gib: "{{ nfs_server_disk_gib }}"
      setting: nfs_server_disk_gib
      share: 0.6
      service: nfs-server
  when: not nfs_server_device

- name: Make the exported folder
  ansible.builtin.file: # noqa: risky-file-permissions
    path: "{{ cluster_nfs_export }}"
    state: directory

- name: Configure the NFS server
  ansible.builtin.template:
    src: "{{ item.name }}"
    dest: "{{ item.folder }}/"
    mode: "0644"
    directory_mode: "0755"
  loop:
    - {name: jobkit.conf, folder: /etc/nfs.conf.d}
    - {name: jobkit.exports, folder: /etc/exports.d}

- name: Run the NFS server
  current_service:
    name: nfs-server
    reads: [/etc/nfs.conf.d/jobkit.conf]
    listens_on: 2049

# A restart would stall every client for the server's grace period.
- name: Apply the list of clients
  ansible.builtin.shell:
    cmd: before=$(exportfs -s) && exportfs -ra && { [ "$before" = "$(exportfs -s)" ] || echo changed; }
  register: __nfs_server_applied
  changed_when: __nfs_server_applied.stdout | length > 0
