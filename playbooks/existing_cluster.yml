---
# For a managed cluster, or any that these roles did not set up. inventories/existing is an example.
- name: Install storage, the scheduler and users through a kubeconfig
  hosts: existing_cluster
  connection: local
  become: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  environment:
    KUBECONFIG: "{{ existing_cluster_kubeconfig | expanduser | realpath }}"
    PATH: "{{ cluster_bundle_dir }}/bin:{{ lookup('ansible.builtin.env', 'PATH') }}"
  module_defaults:
    chart_release:
      kubeconfig: "{{ existing_cluster_kubeconfig | expanduser | realpath }}"
      wait: "{{ existing_cluster_wait }}"
  roles:
    - {role: existing_cluster, tags: [always]}
    - {role: extra_charts, tags: [extra_charts], vars: {__extra_charts_early: true}}
    - {role: storage, tags: [storage]}
    - {role: scheduler, tags: [scheduler]}
    - {role: users, tags: [users]}
    - {role: agent, tags: [agent]}
    - {role: extra_charts, tags: [extra_charts], vars: {__extra_charts_early: false}}
