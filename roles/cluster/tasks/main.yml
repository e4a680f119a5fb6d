---
- name: Leave out a host that is not installed yet, in check mode
  ansible.builtin.meta: end_host
  when: ansible_check_mode and __preflight_host is defined and not __preflight_host.installed
  tags: [always]
