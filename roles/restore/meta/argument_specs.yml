---
argument_specs:
  main:
    short_description: Put a backup's keys, images and database on the control host
    options:
      restore_backup:
        description: The backup's name, or latest.
        type: str
      restore_confirmed:
        description: Replace a control plane that is still there, without asking.
        type: bool
