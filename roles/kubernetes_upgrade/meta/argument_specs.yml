---
argument_specs:
  main:
    short_description: Move the control plane, then each node, to the bundle's Kubernetes
    options:
      kubernetes_upgrade_backup_first:
        description: Back up before the control plane changes.
        type: bool
      kubernetes_upgrade_ready_seconds:
        description: How long an upgraded node may take to be Ready.
        type: int
