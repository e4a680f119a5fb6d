---
argument_specs:
  main:
    short_description: Export the shared file system to the cluster's hosts
    options:
      nfs_server_device:
        description: A disk to mount at cluster_nfs_export. It is formatted only if it is blank.
        type: str
      nfs_server_disk_gib:
        description: The room set aside for users' files, if they would be on the system's disk. It can grow. 0 sets none aside.
        type: raw
      nfs_server_options:
        description: The export's options. The provisioner and many images write as root.
        type: str
      nfs_server_more_clients:
        description: Addresses or networks that may mount it, beside the cluster's hosts.
        type: list
        elements: str
      nfs_server_threads:
        description: How many requests the server works on at once.
        type: int
