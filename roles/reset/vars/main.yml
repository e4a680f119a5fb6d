---
__reset_units: >-
  kubelet.service jobkit-pod-network.service jobkit-registry-token.service jobkit-nvidia-devices.service
  jobkit-backup.timer jobkit-backup.service jobkit-clean-registry.timer jobkit-clean-registry.service
  jobkit-renew-certificates.timer jobkit-renew-certificates.service
  jobkit-copy-backups.timer jobkit-copy-backups.service jobkit-backup-copy.socket jobkit-backup-copy@.service
  jobkit-default-quota.path jobkit-default-quota.service
__reset_paths:
  - /etc/kubernetes
  - /etc/jobkit
  - /var/lib/etcd/member
  - /etc/cni/net.d/10-jobkit.conflist
  - /etc/modules-load.d/jobkit-infiniband.conf
  - /etc/tmpfiles.d/jobkit-pod-network.conf
  - /run/cni-addresses
  - /etc/docker/certs.d/{{ __cluster_registry }}
  - /etc/containerd/certs.d/{{ __cluster_registry }}
  - /usr/local/bin/kubelet
  - /usr/local/bin/kubeadm
  - /usr/local/sbin/jobkit-maintenance
  - /usr/local/lib/jobkit/maintenance
  - /usr/local/lib/jobkit-default-quota.sh
  - "{{ __cluster_package_repository }}"
