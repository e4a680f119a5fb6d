---
# How long a host may take to see the new folder. NFS can cache its absence for a minute.
shared_mount_wait_seconds: 70
