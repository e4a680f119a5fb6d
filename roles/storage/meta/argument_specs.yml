---
argument_specs:
  main:
    short_description: Install the default ReadWriteMany StorageClass
    options:
      storage_default_class:
        description: Make it the cluster's default StorageClass. An existing cluster keeps its own.
        type: bool
      storage_on_delete:
        description: What deleting a claim does with its folder.
        type: str
        choices: [archive, delete]
