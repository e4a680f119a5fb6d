---
argument_specs:
  main:
    short_description: Install Helm on the control host
    options:
      helm_path:
        description: Where the program goes. It must be on root's PATH.
        type: path
