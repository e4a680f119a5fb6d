"""The provisioner gives each claim of our StorageClass a folder on the shared mount."""
