---
# The roles are written for this system. The other files here hold only what differs from it.
# Patterns for ID-VERSION_ID from /etc/os-release.
releases: [debian-13]
# `bundle`, or `dnf` with the host's own repositories.
packages_from: bundle
# A package's name in the roles -> its names here.
package_names: {}
# Where the bundle's network plugins go.
cni_plugins_dir: /usr/local/libexec/jobkit-cni
# KERNEL stands for the release of the running kernel.
nvidia_driver_packages: [linux-headers-KERNEL, nvidia-kernel-dkms, nvidia-smi, libcuda1]
