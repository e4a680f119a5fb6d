---
# Make it the cluster's default StorageClass.
storage_default_class: true
# What deleting a claim does with its folder.
storage_on_delete: archive
