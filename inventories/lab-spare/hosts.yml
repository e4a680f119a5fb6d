---
# The lab's spare host. Start it with `python -m jobkit_ops.lab start worker3`, and name this folder after the lab's.
workers:
  hosts:
    worker3: {cluster_address: 10.213.0.13}
