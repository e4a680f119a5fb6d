---
# Every setting is described in roles/*/defaults/main.yml. These are the ones that most sites change.

# root, or a user with sudo.
ansible_user: root

# Each gets a namespace, a volume, a registry prefix and state/users/NAME.kubeconfig beside this inventory.
cluster_users:
  - name: trainer

# The host in the group `storage` exports this folder over NFS, and every node mounts it. Put it on a large disk.
cluster_nfs_export: /srv/jobkit
cluster_shared_mount: /mnt/shared
# Without that group, name an NFS server that exports the folder, or mount any shared file system yourself.
# cluster_nfs_server: nas.example.com

# GPUs are found by themselves. This installs NVIDIA's driver where there is none, from the host's own repositories.
nvidia_docker_install_driver: false

# Change these if they overlap a network of yours. They cannot change after the first run.
cluster_pod_subnet: 10.244.0.0/16
cluster_service_subnet: 10.96.0.0/16
