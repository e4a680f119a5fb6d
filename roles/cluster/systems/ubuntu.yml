---
# Untested.
releases: [ubuntu-22.04, ubuntu-24.04]
package_names:
  docker-cli: []
nvidia_driver_packages: [linux-headers-KERNEL, nvidia-headless-580-server, nvidia-utils-580-server]
