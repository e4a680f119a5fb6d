---
__pod_network_routes: "{{ __pod_network_nodes.stdout | pod_routes }}"
