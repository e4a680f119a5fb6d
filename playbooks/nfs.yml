---
# Each role is included only where it applies, so that other clusters pay nothing for it.
- name: Open the hosts to each other, and share a file system
  hosts: "{{ __nfs_hosts | default('all') }}"
  become: true
  roles:
    - {role: cluster, tags: [always]}
  tasks:
    - name: Fit the cluster to firewalld and SELinux
      ansible.builtin.include_role:
        name: host_security
        apply: {tags: [host_security]}
      tags: [host_security]
      when: __cluster_survey.firewalld or __cluster_survey.selinux_enforcing

    - name: Run the NFS server
      ansible.builtin.include_role:
        name: nfs_server
        apply: {tags: [nfs_server]}
      tags: [nfs_server]
      when: inventory_hostname == __cluster_storage_host

    - name: Stop if that failed
      ansible.builtin.import_role:
        name: cluster

    - name: Mount the NFS export
      ansible.builtin.include_role:
        name: nfs_client
        apply: {tags: [nfs_client]}
      tags: [nfs_client]
      when:
        - __cluster_nfs_server | length > 0 and inventory_hostname in __cluster_nodes and not cluster_existing_storage_class
        - inventory_hostname != __cluster_storage_host or cluster_nfs_export | normpath != cluster_shared_mount | normpath
