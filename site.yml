---
- name: Check the inventory and every host
  ansible.builtin.import_playbook: playbooks/preflight.yml
  vars:
    __preflight_workers_may_be_down: true

- name: Install the container engines
  ansible.builtin.import_playbook: playbooks/engines.yml

- name: Set up the firewall and NFS
  ansible.builtin.import_playbook: playbooks/nfs.yml

- name: Set up the private registry
  ansible.builtin.import_playbook: playbooks/registry.yml

- name: Set up Kubernetes
  ansible.builtin.import_playbook: playbooks/kubernetes.yml

- name: Set up storage, the scheduler and users
  ansible.builtin.import_playbook: playbooks/platform.yml

- name: Schedule backups and certificate renewal
  ansible.builtin.import_playbook: playbooks/maintenance.yml

- name: Ask who has a former user's name
  ansible.builtin.import_playbook: playbooks/former_users.yml

- name: Check that every node is up
  ansible.builtin.import_playbook: playbooks/nodes_ready.yml
