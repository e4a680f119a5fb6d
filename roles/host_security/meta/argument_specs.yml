---
argument_specs:
  main:
    short_description: Let the cluster work under firewalld and SELinux, where they are on
    options:
      host_security_selinux_permissive:
        description: Make an enforcing SELinux permissive. If not, it gets the labels and switches that the cluster needs.
        type: bool
      host_security_public_zone:
        description: The firewalld zone in which users reach the control host. If empty, the default zone.
        type: str
