---
# Copy this folder, edit it, and run: ansible-playbook -i inventories/YOURS playbooks/existing_cluster.yml
existing_cluster:
  hosts:
    # The name is only a label. Everything runs on this machine.
    my-cluster:
      existing_cluster_kubeconfig: ~/.kube/my-cluster
      # A place that you can push to, and that the nodes can pull from.
      existing_cluster_image_prefix: registry.example.com/jobkit
      # A ReadWriteMany class that the cluster has.
      cluster_existing_storage_class: shared-files
      cluster_users:
        - name: trainer
