---
# Back up before the control plane changes.
kubernetes_upgrade_backup_first: true
# How long an upgraded node may take to be Ready.
kubernetes_upgrade_ready_seconds: "{{ cluster_wait_seconds }}"
