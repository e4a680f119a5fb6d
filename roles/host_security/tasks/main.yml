---
- name: Open firewalld to the cluster
  ansible.builtin.include_tasks: firewalld.yml
  when: __cluster_survey.firewalld

- name: Fit the cluster to SELinux
  ansible.builtin.include_tasks: selinux.yml
  when: __cluster_survey.selinux_enforcing and inventory_hostname in __cluster_nodes
