---
- name: Prepare the shared mount
  hosts: control:workers
  become: true
  roles:
    - {role: shared_mount, tags: [shared_mount]}

- name: Install Helm, and the charts that ours rest on
  hosts: control
  become: true
  any_errors_fatal: true
  roles:
    - {role: helm, tags: [helm]}
    - {role: extra_charts, tags: [extra_charts], vars: {__extra_charts_early: true}}

# This comes before the scheduler, which divides the GPUs that it finds.
- name: Advertise the GPUs
  ansible.builtin.import_playbook: gpus.yml

- name: Install our charts
  hosts: control
  become: true
  any_errors_fatal: true
  pre_tasks:
    # Our pods prefer this host, but go to whichever is Ready first.
    - name: Wait until the control host is Ready
      ansible.builtin.command: >-
        {{ __cluster_kubectl }} wait node/{{ inventory_hostname }} --for=condition=Ready --timeout={{ cluster_wait_seconds }}s
      changed_when: false
      tags: [storage]
  roles:
    - {role: storage, tags: [storage]}
    - {role: adaptdl, tags: [adaptdl]} # before the scheduler, which divides the nodes that are left
    - {role: scheduler, tags: [scheduler]}
    - {role: gateway, tags: [gateway]}
    - {role: users, tags: [users]}
    - {role: portal, tags: [portal]}
    - {role: agent, tags: [agent]}
    - {role: extra_charts, tags: [extra_charts], vars: {__extra_charts_early: false}}
