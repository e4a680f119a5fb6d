---
# The MTU of pods' interfaces. It must not exceed that of the hosts' network.
pod_network_mtu: 1500
# Ports that pods cannot reach outside the pod network, where they pass for their host: NFS's and Lustre's.
pod_network_closed_ports: [111, 988, 2049, 20048, 20049]
# Namespaces beside jobkit-system whose pods may call users' tasks, such as a monitoring system's.
pod_network_trusted_namespaces: []
