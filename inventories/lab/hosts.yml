---
control:
  hosts:
    control1: {cluster_address: 10.213.0.10}
workers:
  hosts:
    worker1: {cluster_address: 10.213.0.11}
    worker2: {cluster_address: 10.213.0.12}
  vars:
    simulated_gpus_count: 4
