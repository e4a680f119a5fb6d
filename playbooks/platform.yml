---
- name: Prepare the shared mount
  hosts: control:workers
  become: true
  any_errors_fatal: true
  roles:
    - {role: shared_mount, tags: [shared_mount]}

- name: Install the charts
  hosts: control
  become: true
  any_errors_fatal: true
  roles:
    - {role: helm, tags: [helm]}
    - {role: storage, tags: [storage]}
    - {role: scheduler, tags: [scheduler]}
    - {role: users, tags: [users]}
