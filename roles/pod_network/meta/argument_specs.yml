---
argument_specs:
  main:
    short_description: Connect pods with a bridge and routes, and keep them from the file server's ports
    options:
      pod_network_mtu:
        description: The MTU of pods' interfaces. It must not exceed that of the hosts' network.
        type: int
      pod_network_closed_ports:
        description: >-
          Ports that pods cannot reach outside the pod network, where they pass for their host: NFS's and Lustre's.
        type: list
        elements: int
