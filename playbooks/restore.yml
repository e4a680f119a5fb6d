---
# Rebuilds the control host from a backup: ansible-playbook playbooks/restore.yml [-e restore_backup=NAME]
- name: Refuse check mode
  hosts: control
  any_errors_fatal: true
  tasks:
    - name: Refuse check mode
      ansible.builtin.fail:
        msg: A restore cannot be rehearsed. It checks the backup before it changes the cluster.
      when: ansible_check_mode

- name: Check the inventory and every host
  ansible.builtin.import_playbook: preflight.yml
  vars:
    __preflight_version_may_differ: true
    __preflight_restoring: true

- name: Deliver the packages
  hosts: control
  become: true
  any_errors_fatal: true
  roles: [bundle]

- name: Mount the shared file system, which holds the backups
  ansible.builtin.import_playbook: nfs.yml

- name: Look for copies of the backups
  hosts: all
  become: true
  any_errors_fatal: true
  tasks:
    - name: Look for copies of the backups
      ansible.builtin.import_role:
        name: maintenance
        tasks_from: find_copies

- name: Restore the keys and the registry
  hosts: control
  become: true
  any_errors_fatal: true
  roles: [restore, nvidia_docker, containerd, docker, cluster_ca, registry, registry_trust]
  tasks:
    - name: Restore the database
      ansible.builtin.import_role:
        name: restore
        tasks_from: database

- name: Start the restored control plane
  hosts: control
  become: true
  any_errors_fatal: true
  roles: [kubernetes_node, kubernetes_control]
  tasks:
    - name: Give every volume its folder
      ansible.builtin.import_role:
        name: restore
        tasks_from: volumes
      when: not cluster_existing_storage_class

- name: Install the rest around them
  ansible.builtin.import_playbook: ../site.yml
  vars:
    __users_undecided_may_wait: true

- name: Wait for the cluster's names
  hosts: control:workers
  become: true
  roles: [cluster]
  tasks:
    # The hosts send DNS queries to the backup's pods until Kubernetes has noticed the new ones.
    - name: Wait until DNS answers
      ansible.builtin.wait_for:
        host: "{{ cluster_service_subnet | dns_address }}"
        port: 53
        connect_timeout: 1
        timeout: "{{ cluster_wait_seconds }}"

- name: Wait for the platform
  hosts: control
  become: true
  roles: [cluster]
  tasks:
    # The restored Helm releases are current, so nothing has waited for their pods yet.
    - name: Wait until the scheduler and the file services run
      ansible.builtin.command: >-
        {{ __cluster_kubectl }} wait deployments --all-namespaces --selector=app.kubernetes.io/managed-by=Helm
        --for=condition=Available --timeout={{ cluster_wait_seconds }}s
      changed_when: false

    - name: Report the outcome
      ansible.builtin.debug:
        msg: The cluster is back as it was at {{ __restore_name }}.
