---
# Make it the cluster's default StorageClass. An existing cluster keeps its own.
storage_default_class: "{{ __cluster_is_ours }}"
# What deleting a claim does with its folder.
storage_on_delete: archive
