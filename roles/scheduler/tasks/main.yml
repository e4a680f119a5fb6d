---
- name: Read the cluster's authority
  ansible.builtin.slurp:
    src: "{{ __cluster_pki_dir }}/ca.crt"
  register: __scheduler_ca
  when: __cluster_is_ours | default(true)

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
        registry: "{{ __scheduler_registry if __cluster_is_ours | default(true) else {} }}"
