---
argument_specs:
  main:
    short_description: Give each user a namespace, volumes, their groups' grants and a kubeconfig
    options:
      users_groups:
        description: >-
          Groups, each with a name and any of admin, elastic, virtual_clusters, volumes and read_only_volumes.
          See docs/users.md.
        type: list
        elements: dict
      users_grouplist_file:
        description: >-
          A file with OpenPAI's grouplist, whose groups are added to those.
          A relative path starts at the inventory's folder.
        type: str
      users_volumes:
        description: Shared data volumes, each with a name and any of path, source, read_only and quota. See docs/users.md.
        type: list
        elements: dict
      users_same_person:
        description: For one run, with -e. Former users who are back, and get their files, Secrets, jobs and images again.
        type: list
        elements: str
      users_new_person:
        description: For one run, with -e. New users with a former user's name. The former user's things are set aside.
        type: list
        elements: str
      users_new_credentials:
        description: For one run, with -e. Users whose kubeconfig and registry password are replaced.
        type: list
        elements: str
      users_default_quota:
        description: How much each user may store, such as 500Gi, unless they have a quota of their own. Empty means no limit.
        type: str
      users_volume_size:
        description: The size of a new user's claim. The built-in StorageClass goes by quotas instead.
        type: str
      users_halt_grace_seconds:
        description: The longest that a job may take to save when it is halted because its owner has lost access.
        type: int
      users_network_policies:
        description: Ship NetworkPolicies that keep users' pods apart. The built-in network does not enforce them.
        type: bool
