---
argument_specs:
  main:
    short_description: Start the control plane and DNS with kubeadm
    options:
      kubernetes_control_forward_dns:
        description: Send pods' other DNS queries to the hosts' resolvers.
        type: bool
      kubernetes_control_proxy_settings:
        description: KubeProxyConfiguration fields.
        type: dict
      kubernetes_control_patches:
        description: Strategic merge patches for kube-system, each with a resource and a patch.
        type: list
        elements: dict
