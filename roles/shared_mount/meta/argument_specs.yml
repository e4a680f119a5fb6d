---
argument_specs:
  main:
    short_description: Make the folder for volumes, and check that every host sees the same one
    options:
      shared_mount_wait_seconds:
        description: How long a host may take to see the new folder. NFS can cache its absence for a minute.
        type: int
