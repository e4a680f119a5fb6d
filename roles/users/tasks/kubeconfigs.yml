---
- name: Read the users' tokens
  ansible.builtin.command: >-
    {{ __cluster_kubectl }} get secrets --all-namespaces --output json
    --selector jobkit.dev/user --field-selector metadata.name=jobkit-user
  register: __users_tokens
  # Kubernetes fills in a new one in a moment.
  until: __users_tokens.rc == 0 and (__users_tokens.stdout | from_json)['items'] | rejectattr('data', 'defined') == []
  retries: "{{ cluster_wait_seconds | int + 1 }}"
  delay: 1
  changed_when: false
  check_mode: false
  no_log: true

- name: Keep a kubeconfig for each user, and for no one else
  delegate_to: localhost
  become: false
  block:
    - name: Make the folder for kubeconfigs
      ansible.builtin.file:
        path: "{{ __users_kubeconfig_dir }}"
        state: directory
        mode: "0700"

    - name: Write each user's kubeconfig
      ansible.builtin.template:
        src: kubeconfig.j2
        dest: "{{ __users_kubeconfig_dir }}/{{ item }}.kubeconfig"
        mode: "0600"
      loop: "{{ __users_names }}"
      # In check mode a new user has no token.
      when: __users_token | length > 0
      diff: false
      vars:
        __users_token: >-
          {{ (__users_tokens.stdout | from_json)['items'] | selectattr('metadata.namespace', '==', 'user-' ~ item)
             | map(attribute='data') | first | default({}) }}

    - name: Remove the files of former users
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ query('fileglob', __users_kubeconfig_dir ~ '/*.kubeconfig') + __users_kept_secrets }}"
      when: item | basename | splitext | first not in __users_names
      vars:
        __users_kept_secrets: "{{ [] if __cluster_is_ours else query('fileglob', __users_secrets_dir ~ '/*') }}"
