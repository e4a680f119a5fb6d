---
argument_specs:
  main:
    short_description: Install the kubelet, kubeadm and kubectl
    options:
      kubernetes_node_kubelet_settings:
        description: KubeletConfiguration fields, laid over kubeadm's.
        type: dict
      kubernetes_node_edit_hosts_file:
        description: Put the API server's name in /etc/hosts. Turn it off if your DNS has the name.
        type: bool
