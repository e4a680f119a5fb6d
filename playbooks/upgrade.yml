---
# Moves the cluster to the bundle's Kubernetes, containerd and Docker. Safe to run again after an interruption.
- name: Check the inventory and every host
  ansible.builtin.import_playbook: preflight.yml
  vars:
    __preflight_version_may_differ: true

- name: Check every host's containerd
  hosts: control:workers
  become: true
  any_errors_fatal: true
  tasks:
    - name: Check the host
      ansible.builtin.import_role:
        name: kubernetes_upgrade
        tasks_from: check

- name: Upgrade the control plane
  hosts: control
  become: true
  any_errors_fatal: true
  roles: [kubernetes_upgrade]

- name: Upgrade the nodes
  hosts: control:workers
  become: true
  any_errors_fatal: true
  serial: "{{ upgrade_nodes_at_once | default(1) }}"
  tasks:
    - name: Upgrade the node
      ansible.builtin.import_role:
        name: kubernetes_upgrade
        tasks_from: node

- name: Bring everything else up to the bundle
  ansible.builtin.import_playbook: ../site.yml
  when: not ansible_check_mode

- name: Make a backup that suits the new version
  ansible.builtin.import_playbook: backup.yml
