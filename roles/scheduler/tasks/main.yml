---
- name: Read the cluster's authority
  ansible.builtin.slurp:
    src: "{{ __cluster_pki_dir }}/ca.crt"
  register: __scheduler_ca

- name: Install the scheduler's chart
  chart_release:
    name: jobkit-scheduler
    files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/scheduler') }}"
    chart_values:
      image: "{{ __cluster_images.jobkit }}"
      replicas: "{{ scheduler_replicas | int }}"
      cluster:
        defaultImage: "{{ scheduler_default_image }}"
        storageClass: "{{ __cluster_storage_class }}"
        leaseSeconds: "{{ scheduler_lease_seconds | int }}"
        nodeLostSeconds: "{{ scheduler_node_lost_seconds | int }}"
        startTimeoutSeconds: "{{ scheduler_start_timeout_seconds | int }}"
        registry:
          host: "{{ __cluster_registry }}"
          url: "{{ __cluster_registry_scheme }}://{{ __cluster_control_address }}:{{ cluster_registry_port }}"
          pushUrl: "{{ __scheduler_public_url }}:{{ cluster_public_registry_port }}"
          tokenUrl: "{{ __scheduler_public_url }}:{{ cluster_public_registry_token_port }}/token"
          ca: "{{ __scheduler_ca.content | b64decode }}"
  vars:
    __scheduler_public_url: "{{ __cluster_registry_scheme }}://{{ cluster_public_address }}"
