---
- name: Check the settings and the bundle
  ansible.builtin.assert:
    that:
      - existing_cluster_image_prefix is match('[^/:]+(:[0-9]+)?(/[a-z0-9._-]+)*$')
      - lookup('bundle', cluster_bundle_dir, verify=true) is mapping
    fail_msg: Set existing_cluster_image_prefix to a place that the cluster pulls from, as in registry.example.com/jobkit.
    quiet: true

- name: Refuse a bundle of another release
  ansible.builtin.fail:
    msg: "{{ __cluster_bundle | bundle_obstacle }}"
  when: __cluster_bundle | bundle_obstacle | length > 0

# kubectl would fall back on localhost.
- name: Look for the kubeconfig
  ansible.builtin.assert:
    that: existing_cluster_kubeconfig | expanduser is file
    fail_msg: There is no file {{ existing_cluster_kubeconfig }}. Set existing_cluster_kubeconfig.
    quiet: true

- name: Ask the cluster for its version
  ansible.builtin.command: kubectl get --raw=/version --request-timeout=20s
  register: __existing_cluster_server
  changed_when: false
  failed_when: false
  check_mode: false

- name: Refuse a cluster that does not answer
  ansible.builtin.fail:
    msg: >-
      The cluster in {{ existing_cluster_kubeconfig }} does not answer: {{ __existing_cluster_server.stderr }}
      Check existing_cluster_kubeconfig and its current context.
  when: __existing_cluster_server.rc != 0

- name: Refuse a cluster that is too old
  ansible.builtin.fail:
    msg: >-
      The cluster runs Kubernetes {{ __existing_cluster_version }}, and jobkit needs {{ __existing_cluster_oldest }} or
      newer for the admission policies that keep users apart. Upgrade the cluster. Nothing was changed.
  when: __existing_cluster_version is version(__existing_cluster_oldest, '<')

- name: Check the rights and the StorageClass
  ansible.builtin.command: "kubectl {{ item.ask }}"
  loop:
    - ask: auth can-i * * --all-namespaces
      fault: The kubeconfig is not an administrator's. Use one that has the role cluster-admin.
    - ask: get storageclass {{ cluster_existing_storage_class }}
      fault: The cluster has no StorageClass {{ cluster_existing_storage_class }}. Correct cluster_existing_storage_class.
  loop_control:
    label: "{{ item.ask }}"
  register: __existing_cluster_checks
  changed_when: false
  failed_when: false
  check_mode: false

- name: Refuse a cluster that lacks either
  ansible.builtin.fail:
    msg: "{{ (__existing_cluster_checks.results | selectattr('rc') | first).item.fault }}"
  when: __existing_cluster_checks.results | selectattr('rc') | length > 0

- name: Read how users will reach the cluster
  ansible.builtin.command: kubectl config view --minify --flatten --output=json
  register: __existing_cluster_view
  changed_when: false
  check_mode: false
  no_log: true

- name: Push our images
  ansible.builtin.include_tasks: push.yml
  when: existing_cluster_push_images | bool
