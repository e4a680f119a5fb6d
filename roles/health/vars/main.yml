---
__health_is_control: "{{ inventory_hostname == __cluster_control_host }}"
__health_control_services: [docker-registry, jobkit-registry-token]
