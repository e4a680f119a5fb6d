---
__kubernetes_node_kubelet_defaults:
  serializeImagePulls: false
  # The kubelet's own limits are shares of the disk, and would evict jobs with hundreds of gigabytes free.
  evictionHard:
    memory.available: 100Mi
    nodefs.available: 5Gi
    imagefs.available: 5Gi
    nodefs.inodesFree: 5%
    imagefs.inodesFree: 5%
