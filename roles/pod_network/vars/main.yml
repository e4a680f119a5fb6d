---
__pod_network_routes: "{{ __pod_network_nodes.stdout | pod_routes }}"
__pod_network_built_in: "{{ cluster_network == 'builtin' }}"
__pod_network_files:
  - {name: 10-jobkit.conflist, folder: /etc/cni/net.d, wanted: "{{ __pod_network_built_in }}"}
  - {name: pod-network.sh, folder: /etc/jobkit, wanted: true}
  - {name: jobkit-pod-network.service, folder: /etc/systemd/system, wanted: true}
