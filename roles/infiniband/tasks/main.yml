---
- name: Prepare a host that has InfiniBand
  ansible.builtin.include_tasks: host.yml
  when: __cluster_survey.infiniband
