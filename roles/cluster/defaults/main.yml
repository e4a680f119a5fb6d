---
# The bundle, on the machine that runs Ansible.
cluster_bundle_dir: "{{ __cluster_project_dir }}/.bundle"
# Where kubeconfigs are written, on the machine that runs Ansible.
cluster_state_dir: "{{ inventory_dir }}/state"
# The inventory group of the control host.
cluster_control_group: control
# The inventory group of the hosts that run jobs.
cluster_worker_group: workers
# The inventory group of the workers that belong to AdaptDL. It may be absent.
cluster_elastic_group: elastic
# The IPv4 address at which the other hosts reach this one.
cluster_address: "{{ ansible_host | default(inventory_hostname) }}"
# Addresses of pods. Each host takes a /24.
cluster_pod_subnet: 10.244.0.0/16
# Addresses of Services.
cluster_service_subnet: 10.96.0.0/16
# Who manages pods' cgroups. Choose it before the first run. On cgroup v1, prefer cgroupfs.
cluster_cgroup_driver: systemd
# The name by which hosts reach the API server.
cluster_api_name: api.jobkit.internal
# What that name resolves to. Point it at a load balancer, once there is one.
cluster_api_address: "{{ __cluster_control_address }}"
# The name or address at which users' machines reach the API server and the registry.
cluster_public_address: "{{ __cluster_control_address }}"
# The API server's port at the public address.
cluster_public_api_port: 6443
# The registry's port at the public address.
cluster_public_registry_port: "{{ cluster_registry_port }}"
# The port of the registry's login service at the public address.
cluster_public_registry_token_port: "{{ cluster_registry_token_port }}"
# The registry's name in image references.
cluster_registry_name: registry.jobkit.internal
# The registry's port on the control host.
cluster_registry_port: 5000
# The port of the registry's login service on the control host.
cluster_registry_token_port: 5001
# Serve the registry without TLS. Passwords and images then cross the network in the clear.
cluster_registry_plain_http: false
# Where every host mounts the shared file system.
cluster_shared_mount: /mnt/shared
# A ReadWriteMany StorageClass to use in place of the shared mount.
cluster_existing_storage_class: ""
# The cluster's users, each with a name. Removing one revokes their access and keeps their data.
cluster_users:
  - name: trainer
# The inventory group of the host on which the roles run an NFS server. It may be absent.
cluster_storage_group: storage
# The name or address of an NFS server that exists already.
cluster_nfs_server: ""
# The folder that the NFS server exports.
cluster_nfs_export: /srv/jobkit
# The pod network. With other, a CNI from extra_charts replaces the built-in one.
cluster_network: builtin
# How many NVIDIA GPUs a worker must advertise. With auto, all that it has. With 0, they are left alone.
cluster_gpu_count: auto
# How long the playbooks wait for a node, a service or a chart's pods to become ready.
cluster_wait_seconds: 1200
# Install the web portal.
cluster_portal: true
