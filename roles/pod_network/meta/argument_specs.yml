---
argument_specs:
  main:
    short_description: Connect pods with a bridge on each host and a route to every other
    options:
      pod_network_mtu:
        description: The MTU of pods' interfaces. It must not exceed that of the hosts' network.
        type: int
