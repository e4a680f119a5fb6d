---
# A disk to mount at cluster_nfs_export. It is formatted only if it is blank.
nfs_server_device: ""
# The room set aside for users' files, if they would be on the system's disk. It can grow. 0 sets none aside.
nfs_server_disk_gib: auto
# The export's options. The provisioner and many images write as root.
nfs_server_options: rw,sync,no_subtree_check,no_root_squash
# Addresses or networks that may mount it, beside the cluster's hosts.
nfs_server_more_clients: []
# How many requests the server works on at once.
nfs_server_threads: 64
