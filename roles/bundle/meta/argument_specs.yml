---
argument_specs:
  main:
    short_description: Check the bundle and give each host its package repository
    options:
      bundle_release:
        description: Which of the bundle's package repositories the host uses.
        type: str
