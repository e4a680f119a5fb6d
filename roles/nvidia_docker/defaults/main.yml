---
# On a GPU host with no driver, install one from the host's own repositories. A driver that is there is never touched.
nvidia_docker_install_driver: false
# The driver's packages. If empty, those in roles/cluster/systems.
nvidia_docker_driver_packages: []
# Also install nvidia-docker2, the deprecated name under which older scripts look for the toolkit.
nvidia_docker_legacy_package: false
# Merged into /etc/nvidia-container-runtime/config.toml, over what is there.
nvidia_docker_runtime_settings: {}
# For the RHEL family, NVIDIA's repository or a mirror of it. Other hosts use the bundle.
nvidia_docker_rpm_repository: https://nvidia.github.io/libnvidia-container
# Have preflight refuse a host whose running containers would lose their GPUs when systemd reloads.
nvidia_docker_protect_containers: true
# How long a node may take to advertise all its GPUs.
nvidia_docker_advertise_seconds: "{{ cluster_wait_seconds | int // 4 }}"
