---
__cluster_project_dir: "{{ role_path | dirname | dirname }}"
__cluster_control_host: "{{ groups[cluster_control_group] | default([]) | first | default(inventory_hostname) }}"
__cluster_control_address: "{{ hostvars[__cluster_control_host] | cluster_address }}"
__cluster_bundle: "{{ lookup('bundle', cluster_bundle_dir) }}"
__cluster_package_repository: /var/lib/jobkit/packages
__cluster_pki_dir: /etc/jobkit/pki
__cluster_accounts_dir: /etc/jobkit/registry/accounts
__cluster_registry: "{{ cluster_registry_name }}:{{ cluster_registry_port }}"
__cluster_registry_scheme: "{{ 'http' if cluster_registry_plain_http | bool else 'https' }}"
# False under playbooks/existing_cluster.yml: the roles then run on the operator's machine, and there is no registry of ours.
__cluster_is_ours: "{{ 'existing_cluster' not in group_names }}"
__cluster_platform_prefix: "{{ __cluster_registry ~ '/platform' if __cluster_is_ours else existing_cluster_image_prefix }}"
__cluster_public_api_url: >-
  {{ 'https://' ~ cluster_public_address ~ ':' ~ cluster_public_api_port if __cluster_is_ours
     else __existing_cluster_endpoint.server }}
# How users' kubeconfigs trust that address, where it is not by the cluster's own authority.
__cluster_public_api_trust: "{{ {} if __cluster_is_ours else __existing_cluster_trust }}"
__cluster_images:
  jobkit: "{{ __cluster_platform_prefix }}/jobkit@{{ __cluster_bundle.images.jobkit.digest }}"
  portal: "{{ __cluster_platform_prefix }}/portal@{{ __cluster_bundle.images.portal.digest }}"
  pytorch: "{{ __cluster_platform_prefix }}/pytorch@{{ __cluster_bundle.images.pytorch.digest }}"
  pytorch_cuda: "{{ __cluster_platform_prefix }}/pytorch-cuda@{{ __cluster_bundle.images['pytorch-cuda'].digest | default('') }}"
  workbench_cuda: "{{ __cluster_platform_prefix }}/workbench-cuda@{{ __cluster_bundle.images['workbench-cuda'].digest | default('') }}"
  adaptdl_cuda: "{{ __cluster_platform_prefix }}/adaptdl-cuda@{{ __cluster_bundle.images['adaptdl-cuda'].digest | default('') }}"
  adaptdl: "{{ __cluster_platform_prefix }}/adaptdl@{{ __cluster_bundle.images.adaptdl.digest }}"
  adaptdl_sched: "{{ __cluster_platform_prefix }}/adaptdl-sched@{{ __cluster_bundle.images['adaptdl-sched'].digest }}"
  workbench: "{{ __cluster_platform_prefix }}/workbench@{{ __cluster_bundle.images.workbench.digest }}"
  tensorflow: "{{ __cluster_platform_prefix }}/tensorflow@{{ __cluster_bundle.images.tensorflow.digest | default('') }}"
  pause: "{{ __cluster_platform_prefix }}/pause:{{ __cluster_bundle.images.pause.tag }}"
__cluster_storage_class: "{{ cluster_existing_storage_class or 'jobkit-shared' }}"
__cluster_volumes_dir: "{{ cluster_shared_mount | normpath }}/jobkit-volumes"
__cluster_kubectl: "{{ '/usr/local/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf' if __cluster_is_ours else 'kubectl' }}"
__cluster_survey: "{{ ansible_facts.jobkit_survey }}"
__cluster_system: "{{ __cluster_survey.release | system_settings }}"
__cluster_nodes: "{{ (groups[cluster_control_group] | default([]) + groups[cluster_worker_group] | default([])) | unique }}"
__cluster_elastic_hosts: "{{ groups[cluster_elastic_group] | default([]) if __cluster_is_ours else [] }}"
__cluster_node_addresses: "{{ __cluster_nodes | map('extract', hostvars) | map('cluster_address') }}"
__cluster_storage_host: "{{ groups[cluster_storage_group] | default([]) | first | default('') }}"
# Empty where the cluster uses no NFS.
__cluster_nfs_server: >-
  {{ hostvars[__cluster_storage_host] | cluster_address if __cluster_storage_host else cluster_nfs_server }}
__cluster_gpu_count: >-
  {{ 0 if inventory_hostname not in groups[cluster_worker_group] | default([])
     else __cluster_survey.gpus.count if cluster_gpu_count == 'auto'
     else cluster_gpu_count | int }}
# Whether the engines should have NVIDIA's runtime: it was there already, or this run has installed it.
__cluster_uses_nvidia: >-
  {{ __cluster_gpu_count > 0 and (__cluster_survey.gpus.runtime_installed or __nvidia_docker_toolkit is defined) }}
