---
__preflight_cluster:
  control: "{{ groups[cluster_control_group] | default([]) }}"
  workers: "{{ groups[cluster_worker_group] | default([]) }}"
  control_group: "{{ cluster_control_group }}"
  worker_group: "{{ cluster_worker_group }}"
  bundle_dir: "{{ cluster_bundle_dir }}"
  roles_dir: "{{ __cluster_project_dir }}/roles"
  variables: "{{ hostvars[inventory_hostname].keys() | list }}"
  pod_subnet: "{{ cluster_pod_subnet }}"
  service_subnet: "{{ cluster_service_subnet }}"
  api_name: "{{ cluster_api_name }}"
  registry_ports: ["{{ cluster_registry_port | int }}", "{{ cluster_registry_token_port | int }}"]
  shared_mount: "{{ '' if cluster_existing_storage_class else cluster_shared_mount }}"
  users: "{{ cluster_users }}"
__preflight_report: >-
  {{ dict(ansible_play_hosts_all | zip(ansible_play_hosts_all | map('extract', hostvars, '__preflight_host')))
     | preflight_report(__preflight_cluster) }}
