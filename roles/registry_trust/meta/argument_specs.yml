---
argument_specs:
  main:
    short_description: Make Docker and containerd find and trust the private registry
    options:
      registry_trust_edit_hosts_file:
        description: Put the registry's name in /etc/hosts. Turn it off if your DNS has the name.
        type: bool
