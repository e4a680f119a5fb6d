---
argument_specs:
  main:
    short_description: Run the private registry and load the bundle's images into it
    options:
      registry_data_dir:
        description: Where images are kept.
        type: path
      registry_disk_gib:
        description: The room set aside for images, if they would be on the system's disk. It can grow. 0 sets none aside.
        type: raw
      registry_certificate_days:
        description: How long a new certificate is valid.
        type: int
