---
- name: Refuse names that are not users
  ansible.builtin.fail:
    msg: >-
      No credentials were replaced: {{ __users_to_renew | difference(__users_names) | join(', ') }} is not a user.
      The users are {{ __users_names | join(', ') }}.
  when: __users_to_renew is not subset(__users_names)

- name: Remove their registry passwords
  ansible.builtin.file:
    path: "{{ __users_passwords_dir }}/{{ item }}"
    state: absent
  loop: "{{ __users_to_renew }}"

# The account too: for the same account, Kubernetes would issue the very same token again.
- name: Remove their accounts and tokens
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} delete serviceaccount/jobkit-user secret/jobkit-user --namespace user-{{ item }} --ignore-not-found
  loop: "{{ __users_to_renew }}"
  changed_when: true

# Whoever had the old ones could have linked a directory account of their own.
- name: Unlink them from the directory
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} patch accounts.jobkit.dev {{ item }} --type merge --patch '{"spec": {"identity": null} }'
  loop: >-
    {{ __users_inventory.accounts | selectattr('spec.identity', 'defined') | rejectattr('spec.origin', '==', 'directory')
       | map(attribute='metadata.name') | select('in', __users_to_renew) }}
  changed_when: true

# Until then, whoever holds an old token could read the new one.
- name: Wait until the API server has forgotten those tokens
  ansible.builtin.wait_for:
    timeout: 11
