---
- name: Record which credentials are valid
  credential_record:
    kubectl: "{{ __cluster_kubectl }}"
    names: "{{ __users_names }}"
    accounts: "{{ __users_passwords_dir }}"
    record: "{{ __users_record }}"
  register: __users_recorded

- name: Keep that record on this machine too
  ansible.builtin.copy:
    content: "{{ __users_recorded.text }}"
    dest: "{{ cluster_state_dir }}/{{ __users_record | basename }}"
    mode: "0600"
  delegate_to: localhost
  become: false

# A first install has no such unit yet. Its timer makes up for a run that fails.
- name: Send it to the backups and their copies # noqa: no-handler command-instead-of-module
  ansible.builtin.command: systemctl restart --no-block jobkit-copy-backups.service
  when: __users_recorded is changed
  changed_when: true
  failed_when: false
