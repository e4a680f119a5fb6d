---
argument_specs:
  main:
    short_description: Take the cluster off a host, and keep users' data
    options:
      reset_confirmed:
        description: Reset without asking.
        type: bool
      reset_without_backup:
        description: Have reset.yml go on when its last backup fails.
        type: bool
