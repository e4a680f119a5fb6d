---
__cluster_project_dir: "{{ role_path | dirname | dirname }}"
__cluster_control_host: "{{ groups[cluster_control_group] | default([]) | first | default(inventory_hostname) }}"
__cluster_control_address: >-
  {{ hostvars[__cluster_control_host].cluster_address
     | default(hostvars[__cluster_control_host].ansible_host)
     | default(__cluster_control_host) }}
__cluster_bundle: "{{ lookup('bundle', cluster_bundle_dir) }}"
__cluster_package_repository: /var/lib/jobkit/packages
__cluster_pki_dir: /etc/jobkit/pki
__cluster_accounts_dir: /etc/jobkit/registry/accounts
__cluster_registry: "{{ cluster_registry_name }}:{{ cluster_registry_port }}"
__cluster_registry_scheme: "{{ 'http' if cluster_registry_plain_http | bool else 'https' }}"
__cluster_platform_prefix: "{{ __cluster_registry }}/platform"
__cluster_images:
  jobkit: "{{ __cluster_platform_prefix }}/jobkit@{{ __cluster_bundle.images.jobkit.digest }}"
  pytorch: "{{ __cluster_platform_prefix }}/pytorch@{{ __cluster_bundle.images.pytorch.digest }}"
  pause: "{{ __cluster_platform_prefix }}/pause:{{ __cluster_bundle.images.pause.tag }}"
__cluster_storage_class: "{{ cluster_existing_storage_class or 'jobkit-shared' }}"
__cluster_volumes_dir: "{{ cluster_shared_mount | normpath }}/jobkit-volumes"
__cluster_kubectl: /usr/local/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf
