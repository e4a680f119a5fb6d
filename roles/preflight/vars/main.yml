---
__preflight_cluster:
  control: "{{ groups[cluster_control_group] | default([]) }}"
  workers: "{{ groups[cluster_worker_group] | default([]) }}"
  storage: "{{ groups[cluster_storage_group] | default([]) }}"
  elastic: "{{ __cluster_elastic_hosts }}"
  storage_group: "{{ cluster_storage_group }}"
  existing_nfs_server: "{{ cluster_nfs_server }}"
  nfs_source: "{{ __cluster_nfs_server and __cluster_nfs_server ~ ':' ~ cluster_nfs_export | normpath }}"
  builtin_network: "{{ cluster_network == 'builtin' }}"
  forward_dns: "{{ kubernetes_control_forward_dns | default(true) | bool }}"
  version_may_differ: "{{ __preflight_version_may_differ | default(false) }}"
  restoring: "{{ __preflight_restoring | default(false) }}"
  control_group: "{{ cluster_control_group }}"
  worker_group: "{{ cluster_worker_group }}"
  bundle_dir: "{{ cluster_bundle_dir }}"
  roles_dir: "{{ __cluster_project_dir }}/roles"
  variables: "{{ hostvars[inventory_hostname].keys() | list }}"
  pod_subnet: "{{ cluster_pod_subnet }}"
  service_subnet: "{{ cluster_service_subnet }}"
  api_name: "{{ cluster_api_name }}"
  registry_name: "{{ cluster_registry_name }}"
  registry_ports: ["{{ cluster_registry_port | int }}", "{{ cluster_registry_token_port | int }}"]
  shared_mount: "{{ '' if cluster_existing_storage_class else cluster_shared_mount }}"
  users: "{{ cluster_users }}"
# hostvars holds what the operator has set, without the roles' defaults.
__preflight_gpu_image_is_named: >-
  {{ hostvars[__cluster_control_host].scheduler_default_gpu_image is defined
     or hostvars[__cluster_control_host].scheduler_default_image is defined }}
__preflight_installed: >-
  {{ __preflight_survey.survey is defined
     and (__cluster_survey.api_server != '' if inventory_hostname in __cluster_nodes else __cluster_survey.serves_nfs) }}
__preflight_report: >-
  {{ dict(ansible_play_hosts_all | zip(ansible_play_hosts_all | map('extract', hostvars, '__preflight_host')))
     | preflight_report(__preflight_cluster, hostvars[inventory_hostname]) }}
