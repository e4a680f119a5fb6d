---
- name: Ask before replacing
  ansible.builtin.pause:
    prompt: >-
      {{ inventory_hostname }} has a control plane. The cluster will forget all that happened after the backup
      {{ __restore_name }}. Type "restore" to go on
  register: __restore_answer
  when: not restore_confirmed | bool

- name: Stop without an answer
  ansible.builtin.fail:
    msg: The cluster was not changed. Type "restore" when asked, or pass `-e restore_confirmed=true`.
  when: not restore_confirmed | bool and __restore_answer.user_input | default('') | trim != 'restore'

- name: Keep a copy of the keys that are replaced # noqa: command-instead-of-shell
  ansible.builtin.shell: "{{ __restore_set_aside }}"
  register: __restore_aside
  changed_when: true

- name: Stop the control plane
  ansible.builtin.import_role:
    name: reset
    tasks_from: kubernetes

- name: Set its database aside, now that nothing writes to it
  ansible.builtin.command:
    argv: [mv, /var/lib/etcd/member, "{{ __restore_aside.stdout }}/etcd-member"]
    removes: /var/lib/etcd/member

- name: Remove its accounts
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: [/etc/jobkit/kubeadm.yaml.applied, "{{ __cluster_accounts_dir }}"]

- name: Say where the copy is
  ansible.builtin.debug:
    msg: The replaced keys and database are in {{ __restore_aside.stdout }} on {{ inventory_hostname }}.
