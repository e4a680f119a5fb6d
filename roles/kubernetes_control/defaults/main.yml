---
# Send pods' other DNS queries to the hosts' resolvers.
kubernetes_control_forward_dns: true
# KubeProxyConfiguration fields.
kubernetes_control_proxy_settings: {}
# Strategic merge patches for kube-system, each with a resource and a patch.
kubernetes_control_patches: []
