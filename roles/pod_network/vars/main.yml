---
__pod_network_built_in: "{{ cluster_network == 'builtin' }}"
__pod_network_files:
  - {name: 10-jobkit.conflist, folder: /etc/cni/net.d, wanted: "{{ __pod_network_built_in }}"}
  - {name: pod-network.sh, folder: /etc/jobkit, wanted: true}
  - {name: jobkit-pod-network.service, folder: /etc/systemd/system, wanted: true}
  - {name: jobkit-pod-network.conf, folder: /etc/tmpfiles.d, wanted: true}
__pod_network_plugin: "{{ __cluster_system.cni_plugins_dir }}/jobkit-isolation"
__pod_network_isolation_file: /etc/jobkit/pod-isolation.json
__pod_network_isolation:
  users: "{{ cluster_users | map(attribute='name') }}"
  trustedNamespaces: "{{ ['jobkit-system'] + pod_network_trusted_namespaces }}"
  podSubnet: "{{ cluster_pod_subnet }}"
  stateDir: /run/jobkit-isolation
  # The IPAM plugin and containerd keep these.
  addressDir: /run/cni-addresses/jobkit
  resultDir: /var/lib/cni/results
