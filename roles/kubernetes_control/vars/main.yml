---
__kubernetes_control_config: /etc/jobkit/kubeadm.yaml
# Another patience is no reason to run kubeadm again.
__kubernetes_control_probe: test ! -e "$0.running" && diff --ignore-matching-lines=^timeouts "$0" "$0.applied" && ls "$@"
__kubernetes_control_files:
  - /etc/kubernetes/admin.conf
  - /etc/kubernetes/kubelet.conf
  - /etc/kubernetes/scheduler.conf
  - /etc/kubernetes/controller-manager.conf
  - /etc/kubernetes/manifests/etcd.yaml
  - /etc/kubernetes/manifests/kube-apiserver.yaml
  - /etc/kubernetes/manifests/kube-scheduler.yaml
  - /etc/kubernetes/manifests/kube-controller-manager.yaml
  - /etc/kubernetes/pki/apiserver.crt
  - /var/lib/kubelet/config.yaml
__kubernetes_control_corefile:
  resource: configmap/coredns
  patch:
    data:
      Corefile: "{{ lookup('ansible.builtin.template', 'Corefile.j2') }}"
# As our own services do. On a worker that has died, it would be missed for six minutes.
__kubernetes_control_dns_place:
  resource: deployment/coredns
  patch: {spec: {template: {spec: {nodeSelector: {node-role.kubernetes.io/control-plane: ""}}}}}
