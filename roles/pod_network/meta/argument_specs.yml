---
argument_specs:
  main:
    short_description: Connect pods with a bridge and routes, and keep them from other users' pods and the file server's ports
    options:
      pod_network_mtu:
        description: The MTU of pods' interfaces. It must not exceed that of the hosts' network.
        type: int
      pod_network_closed_ports:
        description: >-
          Ports that pods cannot reach outside the pod network, where they pass for their host: NFS's and Lustre's.
        type: list
        elements: int
      pod_network_trusted_namespaces:
        description: Namespaces beside jobkit-system whose pods may call users' tasks, such as a monitoring system's.
        type: list
        elements: str
