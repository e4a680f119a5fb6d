---
# The hosts' half of `jobkit cluster doctor`, which reads the findings from this run. It changes nothing.
- name: Examine the hosts
  hosts: control:workers
  become: true
  roles: [health]
