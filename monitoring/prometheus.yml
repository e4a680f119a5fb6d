# For a Prometheus that runs in the cluster and may list the pods of jobkit-system. See docs/monitoring.md.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: jobkit
    scrape_interval: 30s
    # The metrics name the namespace and the pod of the task that they describe.
    honor_labels: true
    authorization:
      credentials_file: jobkit-token
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [jobkit-system]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: jobkit-scheduler;(node-)?metrics
        action: keep
