---
# A host's name becomes its node's name. All hosts must be on one layer-2 network.
# SSH goes to ansible_host. cluster_address, where it is given, is how the other hosts reach this one.

# Runs Kubernetes' control plane, the registry and the scheduler. Exactly one host.
control:
  hosts:
    head: {ansible_host: 192.0.2.10}

# Run jobs. To add one later, list it here and run: jobkit cluster add-node NAME
workers:
  hosts:
    gpu1: {ansible_host: 192.0.2.11}

# Runs the NFS server for users' files and the backups. On a host of its own, the files outlive the control host.
# To use a server or a mount that exists already, delete this group and see group_vars/all/main.yml.
storage:
  hosts:
    head:
