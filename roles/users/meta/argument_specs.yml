---
argument_specs:
  main:
    short_description: Give each user a namespace, a volume and a kubeconfig
    options:
      users_volume_size:
        description: The size of a new user's claim. The built-in StorageClass does not enforce it.
        type: str
