---
argument_specs:
  main:
    short_description: Join a host to the cluster with kubeadm
    options:
      kubernetes_worker_token_lifetime:
        description: How long the token made for one join stays valid.
        type: str
