---
argument_specs:
  main:
    short_description: Give containers the host's NVIDIA GPUs
    options:
      nvidia_docker_install_driver:
        description: On a GPU host with no driver, install one from the host's own repositories. A driver that is there is never touched.
        type: bool
      nvidia_docker_driver_packages:
        description: The driver's packages. If empty, those in roles/cluster/systems.
        type: list
        elements: str
      nvidia_docker_legacy_package:
        description: Also install nvidia-docker2, the deprecated name under which older scripts look for the toolkit.
        type: bool
      nvidia_docker_runtime_settings:
        description: Merged into /etc/nvidia-container-runtime/config.toml, over what is there.
        type: dict
      nvidia_docker_rpm_repository:
        description: For the RHEL family, NVIDIA's repository or a mirror of it. Other hosts use the bundle.
        type: str
      nvidia_docker_protect_containers:
        description: Have preflight refuse a host whose running containers would lose their GPUs when systemd reloads.
        type: bool
      nvidia_docker_advertise_seconds:
        description: How long a node may take to advertise all its GPUs.
        type: int
