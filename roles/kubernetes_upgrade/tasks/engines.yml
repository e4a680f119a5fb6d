---
- name: Give the host the bundle's packages
  ansible.builtin.include_role:
    name: bundle
    tasks_from: repository

- name: Upgrade containerd, runc and Docker
  bundled_packages:
    names: "{{ __kubernetes_upgrade_engines }}"
    repository: "{{ __cluster_package_repository }}"

# Not every package restarts its service. What still runs on the host outlives these restarts.
- name: Run the new containerd
  current_service:
    name: containerd
    reads: [/usr/bin/containerd]

- name: Run the new Docker
  current_service:
    name: docker
    reads: [/usr/bin/dockerd, /usr/sbin/dockerd]
