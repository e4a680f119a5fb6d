---
- name: Check the inventory and every host
  ansible.builtin.import_playbook: ../../playbooks/preflight.yml

- name: Install the container engines
  ansible.builtin.import_playbook: ../../playbooks/engines.yml

- name: Load the registry
  ansible.builtin.import_playbook: ../../playbooks/registry.yml

- name: Advertise the GPUs
  ansible.builtin.import_playbook: ../../playbooks/gpus.yml
