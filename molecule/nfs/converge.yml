---
- name: Check the inventory and every host
  ansible.builtin.import_playbook: ../../playbooks/preflight.yml

- name: Deliver the packages
  hosts: control:workers
  become: true
  roles: [bundle]

- name: Set up the firewall and NFS
  ansible.builtin.import_playbook: ../../playbooks/nfs.yml

- name: Prepare the shared mount
  hosts: control:workers
  become: true
  roles: [shared_mount]
