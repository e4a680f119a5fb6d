---
# A server that mounts itself over NFS can deadlock when memory is short, so it binds the folder.
__nfs_client_is_server: "{{ inventory_hostname == __cluster_storage_host }}"
__nfs_client_source: "{{ '' if __nfs_client_is_server else __cluster_nfs_server ~ ':' }}{{ cluster_nfs_export | normpath }}"
__nfs_client_arguments: "{{ ['-o', 'bind,nosuid,nodev'] if __nfs_client_is_server else ['-t', 'nfs', '-o', nfs_client_options ~ ',retry=0'] }}"
# With bg the host boots without its server, as after a power cut, and mounts when the server is back.
__nfs_client_boot_options: >-
  {{ 'bind,nosuid,nodev,nofail,x-systemd.requires-mounts-for=' ~ cluster_nfs_export if __nfs_client_is_server
     else nfs_client_options ~ ',bg,_netdev' }}
