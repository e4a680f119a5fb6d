---
- name: Examine the host
  host_health:
    services: "{{ ['containerd', 'docker', 'kubelet'] + (__health_control_services if __health_is_control else []) }}"
    volumes_dir: "{{ '' if cluster_existing_storage_class else __cluster_volumes_dir }}"
    service_subnet: "{{ cluster_service_subnet }}"
    registry_urls:
      - "{{ __cluster_registry_scheme }}://{{ __cluster_registry }}/v2/"
      - "{{ __cluster_registry_scheme }}://{{ __cluster_control_address }}:{{ cluster_registry_token_port }}/token"
    ca_file: /etc/docker/certs.d/{{ __cluster_registry }}/ca.crt
    uses_gpus: "{{ inventory_hostname in groups[cluster_worker_group] and cluster_gpu_count | string != '0' }}"
    timeout: "{{ health_timeout_seconds }}"
  register: __health_survey
  ignore_unreachable: true
  failed_when: false

- name: Look at the copies of the backups
  backup_copy:
  delegate_to: "{{ item }}"
  loop: "{{ __health_survey.health.maintenance.copy_hosts | default([]) | intersect(groups.all) }}"
  register: __health_copies
  ignore_unreachable: true
  failed_when: false

- name: Hand the findings to the doctor
  ansible.builtin.set_fact:
    __health_report:
      survey: "{{ __health_survey.health | default(none) }}"
      error: "{{ __health_survey.msg | default('') }}"
      is_control: "{{ __health_is_control }}"
      gpu_count: "{{ cluster_gpu_count if inventory_hostname in groups[cluster_worker_group] else 0 }}"
      simulated_gpus: "{{ simulated_gpus_count | default(0) | int }}"
      shared_mount: "{{ cluster_shared_mount }}"
      state_dir: "{{ cluster_state_dir }}"
      backup_key_file: "{{ maintenance_backup_key_file | default(cluster_state_dir ~ '/backup.key') }}"
      backup_copies: "{{ __health_copies.results | default([]) | selectattr('whole', 'defined') | items2dict('item', 'whole') }}"
      bundle_dir: "{{ cluster_bundle_dir }}"
      users: "{{ cluster_users | map(attribute='name') }}"
