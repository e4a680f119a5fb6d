---
argument_specs:
  main:
    short_description: Make the certificate authority that signs the registry's certificate
    options:
      cluster_ca_valid_days:
        description: How long a new authority is valid.
        type: int
