---
__host_security_sources: "{{ __host_security_addresses + ([cluster_pod_subnet] if inventory_hostname in __cluster_nodes else []) }}"
__host_security_container_folders: [/var/lib/etcd, /etc/kubernetes/pki]
