---
# Untested.
releases: [rhel-9.*, rocky-9.*, almalinux-9.*, centos-9]
packages_from: dnf
package_names:
  conntrack: [conntrack-tools]
  containerd: [containerd.io]
  docker.io: [docker-ce]
  docker-cli: [docker-ce-cli]
  docker-buildx: [docker-buildx-plugin]
  # Role bundle installs the registry from the bundle's own program.
  docker-registry: []
  iproute2: [iproute]
  iptables: [iptables-nft]
  nfs-common: [nfs-utils]
  nfs-kernel-server: [nfs-utils]
nvidia_driver_packages: [kernel-devel-KERNEL, kmod-nvidia-open-dkms, nvidia-driver-cuda]
