---
argument_specs:
  main:
    short_description: Mount the NFS export at the shared mount, now and at every boot
    options:
      nfs_client_options:
        description: The mount's options. A change takes effect at the host's next boot.
        type: str
