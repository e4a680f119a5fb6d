---
__node_names: "{{ (node_names.split(',') if node_names is string else node_names) | map('trim') | select | unique }}"
__node_drain: >-
  {{ __cluster_kubectl }} drain --ignore-daemonsets --delete-emptydir-data --timeout={{ node_drain_timeout_seconds }}s
  {{ '--force' if node_drain_force | bool else '' }}
