---
argument_specs:
  main:
    short_description: Check the bundle and give each host its package repository
    options:
      bundle_release:
        description: Which of the bundle's package repositories the host uses.
        type: str
      bundle_docker_rpm_repository:
        description: For the RHEL family, Docker's repository or a mirror of it. Empty if the host has it already.
        type: str
