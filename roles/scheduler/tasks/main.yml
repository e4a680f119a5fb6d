---
- name: Read the cluster's authority
  ansible.builtin.slurp:
    src: "{{ __cluster_pki_dir }}/ca.crt"
  register: __scheduler_ca
  when: __cluster_is_ours | default(true)

- name: List the nodes that are to be divided
  ansible.builtin.command: "{{ __cluster_kubectl }} get nodes --output=json"
  register: __scheduler_nodes
  changed_when: false
  check_mode: false
  when: __scheduler_is_divided

- name: Check the virtual clusters against the nodes
  ansible.builtin.import_tasks: check.yml

- name: Install the scheduler's chart
  chart_release:
    name: jobkit-scheduler
    files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/scheduler') }}"
    chart_values:
      image: "{{ __cluster_images.jobkit }}"
      replicas: "{{ scheduler_replicas | int }}"
      leaderSeconds: "{{ scheduler_leader_seconds | int }}"
      databaseMiB: "{{ scheduler_database_mib | int }}"
      layout: "{{ __scheduler_plan.layout | default('') }}"
      cluster:
        defaultImage: "{{ scheduler_default_image }}"
        defaultGpuImage: "{{ scheduler_default_gpu_image }}"
        elasticImage: "{{ __cluster_images.adaptdl if __cluster_elastic_hosts else '' }}"
        elasticGpuImage: "{{ __cluster_images.adaptdl_cuda if __cluster_elastic_hosts and 'adaptdl-cuda' in __cluster_bundle.images else '' }}"
        images: "{{ __scheduler_images if __cluster_is_ours else {} }}"
        siteNames: "{{ scheduler_slurm_names }}"
        notebookIdleSeconds: "{{ scheduler_notebook_idle_seconds | int }}"
        hangSeconds: "{{ scheduler_hang_seconds | int }}"
        idleGpuSeconds: "{{ scheduler_idle_gpu_seconds | int }}"
        idleJobsYieldIn: "{{ scheduler_idle_jobs_yield_in }}"
        notifyAllowed: "{{ scheduler_notify_allowed }}"
        storageClass: "{{ __cluster_storage_class }}"
        leaseSeconds: "{{ scheduler_lease_seconds | int }}"
        nodeLostSeconds: "{{ scheduler_node_lost_seconds | int }}"
        startTimeoutSeconds: "{{ scheduler_start_timeout_seconds | int }}"
        preemptionGraceSeconds: "{{ scheduler_preemption_grace_seconds | int }}"
        logLimitMiB: "{{ scheduler_log_limit_mib | int }}"
        keepDays:
          jobs: "{{ scheduler_keep_jobs_days | float }}"
          logs: "{{ scheduler_keep_logs_days | float }}"
          files: "{{ scheduler_keep_files_days | float }}"
          uploads: "{{ scheduler_keep_uploads_days | float }}"
        registry: >-
          {{ (__scheduler_registry if __cluster_is_ours | default(true) else {})
             | combine({'publicImages': scheduler_public_images} if scheduler_public_images else {}) }}
    secret_values:
      notifyOperators: "{{ scheduler_notify_operators }}"
      notifier:
        mailServer: "{{ scheduler_notify_mail_server }}"
        proxy: "{{ scheduler_notify_proxy }}"
        authority: "{{ lookup('ansible.builtin.file', scheduler_notify_ca_file) if scheduler_notify_ca_file else '' }}"
