---
- name: Look for the authority
  ansible.builtin.command: ls {{ __cluster_pki_dir }}/ca.key {{ __cluster_pki_dir }}/ca.crt
  register: __cluster_ca_check
  changed_when: false
  failed_when: false
  check_mode: false

- name: Create the authority
  ansible.builtin.include_tasks: create.yml
  when: __cluster_ca_check.rc != 0
