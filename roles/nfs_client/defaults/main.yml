---
# The mount's options. A change takes effect at the host's next boot.
nfs_client_options: hard,nfsvers=4,lookupcache=positive,nosuid,nodev
