---
- name: Keep a registry account for each user, and for no one else
  registry_accounts:
    folder: "{{ __cluster_accounts_dir }}"
    names: "{{ __users_names }}"
    exclusive: true
  register: __users_accounts
  no_log: true

- name: Install the users' chart
  chart_release:
    name: jobkit-users
    files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/users') }}"
    chart_values:
      image: "{{ __cluster_images.jobkit }}"
      storageClass: "{{ __cluster_storage_class }}"
      volumeSize: "{{ users_volume_size }}"
      registryHost: "{{ __cluster_registry }}"
    secret_values:
      users: "{{ __users_accounts.secrets | dict2items(key_name='name', value_name='secret') }}"

- name: Wait until every node and the DNS are ready
  ansible.builtin.command: "{{ __cluster_kubectl }} wait --timeout=300s {{ item }}"
  loop:
    - --for=condition=Ready nodes --all
    - --for=condition=Available --namespace=kube-system deployment/coredns
  changed_when: false

- name: Read the users' tokens
  ansible.builtin.command: "{{ __cluster_kubectl }} get secrets --all-namespaces --selector jobkit.dev/user --output json"
  register: __users_tokens
  changed_when: false
  check_mode: false
  no_log: true

- name: Hand out the kubeconfigs
  delegate_to: localhost
  become: false
  block:
    - name: Make the folder for kubeconfigs
      ansible.builtin.file:
        path: "{{ cluster_state_dir }}/users"
        state: directory
        mode: "0700"

    - name: Write each user's kubeconfig
      ansible.builtin.template:
        src: kubeconfig.j2
        dest: "{{ cluster_state_dir }}/users/{{ item }}.kubeconfig"
        mode: "0600"
      loop: "{{ __users_names }}"
      diff: false
