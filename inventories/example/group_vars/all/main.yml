---
# Every setting is described in roles/*/defaults/main.yml. These are the ones that most sites change.
ansible_user: root

# Each gets a namespace, a volume, a registry prefix and state/users/NAME.kubeconfig beside this inventory.
cluster_users:
  - name: trainer

# A file system that every host already mounts here, and on which root can write.
cluster_shared_mount: /mnt/shared

# Change these if they overlap a network of yours. They cannot change after the first run.
cluster_pod_subnet: 10.244.0.0/16
cluster_service_subnet: 10.96.0.0/16
