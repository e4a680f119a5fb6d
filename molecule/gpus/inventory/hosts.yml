---
all:
  vars:
    cluster_bundle_dir: "{{ lab_dir }}/stand-ins/bundle"
workers:
  hosts:
    # No driver, and the lab has no PCI bus of its own on which to find the cards.
    worker1:
      cluster_gpu_count: 4
      nvidia_docker_install_driver: true
      nvidia_docker_driver_packages: [stand-in-driver]
      nvidia_docker_legacy_package: true
    # Found through its driver.
    worker2:
