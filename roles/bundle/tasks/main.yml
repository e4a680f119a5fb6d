---
- name: Examine a host that preflight has not
  host_survey:
    shared_mount: "{{ cluster_shared_mount }}"
  when: ansible_facts.jobkit_survey is undefined
  tags: [always]

- name: Check that the bundle suits the roles and the host
  ansible.builtin.import_tasks: check.yml

- name: Give the host its repository from the bundle
  ansible.builtin.import_tasks: repository.yml

- name: Prepare a host that takes its packages from dnf
  ansible.builtin.include_tasks: dnf.yml
  when: __cluster_system.packages_from == 'dnf' and inventory_hostname in __cluster_nodes
