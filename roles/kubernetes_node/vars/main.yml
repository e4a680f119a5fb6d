---
__kubernetes_node_kubelet_defaults:
  serializeImagePulls: false
  # On cgroup v2, a child that runs out of memory would otherwise take the task's supervisor with it.
  singleProcessOOMKill: true
  # The host keeps its swap, and pods get none of it.
  failSwapOn: false
  memorySwap: {swapBehavior: NoSwap}
  # The kubelet's own limits are shares of the disk, and would evict jobs with hundreds of gigabytes free.
  evictionHard:
    memory.available: 100Mi
    nodefs.available: 5Gi
    imagefs.available: 5Gi
    nodefs.inodesFree: 5%
    imagefs.inodesFree: 5%
