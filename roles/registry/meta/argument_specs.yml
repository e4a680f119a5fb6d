---
argument_specs:
  main:
    short_description: Run the private registry and load the bundle's images into it
    options:
      registry_data_dir:
        description: Where images are kept.
        type: path
      registry_certificate_days:
        description: How long a new certificate is valid.
        type: int
