---
# kubeadm unmounts pods' volumes before it empties the kubelet's folder, and gives up if it cannot.
# Without the administrator's kubeconfig it does not wait for an API server that may be dead.
- name: Stop the kubelet and remove its pods
  ansible.builtin.command:
    argv:
      - /usr/local/bin/kubeadm
      - reset
      - --force
      - --skip-phases=preflight,remove-etcd-member
      - --kubeconfig=/etc/kubernetes/none
      - --cri-socket=unix:///run/containerd/containerd.sock
    removes: /usr/local/bin/kubeadm
