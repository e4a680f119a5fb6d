---
__registry_dir: /etc/jobkit/registry
__registry_staging_dir: /var/lib/jobkit/images
__registry_host: "{{ cluster_address }}:{{ cluster_registry_port }}"
__registry_names: "{{ [cluster_registry_name, cluster_address, cluster_public_address] | unique }}"
__registry_bundled_bytes: "{{ lookup('folder_bytes', cluster_bundle_dir ~ '/images') }}"
# No user can have this name.
__registry_administrator: _admin
