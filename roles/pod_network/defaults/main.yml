---
# The MTU of pods' interfaces. It must not exceed that of the hosts' network.
pod_network_mtu: 1500
