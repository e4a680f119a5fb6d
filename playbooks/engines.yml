---
- name: Install containerd and Docker
  hosts: control:workers
  become: true
  any_errors_fatal: true
  roles:
    - {role: bundle, tags: [bundle]}
    - {role: containerd, tags: [containerd]}
    - {role: docker, tags: [docker]}
