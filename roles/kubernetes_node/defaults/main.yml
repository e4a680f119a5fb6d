---
# KubeletConfiguration fields, laid over kubeadm's.
kubernetes_node_kubelet_settings: {}
# Put the API server's name in /etc/hosts. Turn it off if your DNS has the name.
kubernetes_node_edit_hosts_file: true
