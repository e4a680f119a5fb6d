---
argument_specs:
  # Not `main`, which would be checked again for every role that depends on this one. Preflight runs it.
  check:
    short_description: Settings that several roles share
    options:
      cluster_bundle_dir:
        description: The bundle, on the machine that runs Ansible.
        type: path
      cluster_state_dir:
        description: Where kubeconfigs are written, on the machine that runs Ansible.
        type: path
      cluster_control_group:
        description: The inventory group of the control host.
        type: str
      cluster_worker_group:
        description: The inventory group of the hosts that run jobs.
        type: str
      cluster_elastic_group:
        description: The inventory group of the workers that belong to AdaptDL. It may be absent.
        type: str
      cluster_address:
        description: The IPv4 address at which the other hosts reach this one.
        type: str
      cluster_pod_subnet:
        description: Addresses of pods. Each host takes a /24.
        type: str
      cluster_service_subnet:
        description: Addresses of Services.
        type: str
      cluster_cgroup_driver:
        description: Who manages pods' cgroups. Choose it before the first run. On cgroup v1, prefer cgroupfs.
        type: str
        choices: [systemd, cgroupfs]
      cluster_api_name:
        description: The name by which hosts reach the API server.
        type: str
      cluster_api_address:
        description: What that name resolves to. Point it at a load balancer, once there is one.
        type: str
      cluster_public_address:
        description: The name or address at which users' machines reach the API server and the registry.
        type: str
      cluster_public_api_port:
        description: The API server's port at the public address.
        type: int
      cluster_public_registry_port:
        description: The registry's port at the public address.
        type: int
      cluster_public_registry_token_port:
        description: The port of the registry's login service at the public address.
        type: int
      cluster_registry_name:
        description: The registry's name in image references.
        type: str
      cluster_registry_port:
        description: The registry's port on the control host.
        type: int
      cluster_registry_token_port:
        description: The port of the registry's login service on the control host.
        type: int
      cluster_registry_plain_http:
        description: Serve the registry without TLS. Passwords and images then cross the network in the clear.
        type: bool
      cluster_shared_mount:
        description: Where every host mounts the shared file system.
        type: path
      cluster_existing_storage_class:
        description: A ReadWriteMany StorageClass to use in place of the shared mount.
        type: str
      cluster_users:
        description: The cluster's users, each with a name. Removing one revokes their access and keeps their data.
        type: list
        elements: dict
      cluster_storage_group:
        description: The inventory group of the host on which the roles run an NFS server. It may be absent.
        type: str
      cluster_nfs_server:
        description: The name or address of an NFS server that exists already.
        type: str
      cluster_nfs_export:
        description: The folder that the NFS server exports.
        type: path
      cluster_network:
        description: The pod network. With other, a CNI from extra_charts replaces the built-in one.
        type: str
        choices: [builtin, other]
      cluster_gpu_count:
        description: How many NVIDIA GPUs a worker must advertise. With auto, all that it has. With 0, they are left alone.
        type: raw
      cluster_wait_seconds:
        description: How long the playbooks wait for a node, a service or a chart's pods to become ready.
        type: int
      cluster_portal:
        description: Install the web portal.
        type: bool
