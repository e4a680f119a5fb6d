---
- name: Install the registry
  bundled_packages:
    names: [docker-registry, openssl, python3-cryptography, python3-jwt]
    repository: "{{ __cluster_package_repository }}"

- name: Make the registry's folders
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    owner: "{{ item.owner }}"
    group: docker-registry
    mode: "0750"
  loop:
    - {path: "{{ __registry_dir }}", owner: root}
    # The portal's accounts service mounts this one, even while no one has an account.
    - {path: "{{ __cluster_accounts_dir }}", owner: root}
    - {path: "{{ registry_data_dir }}", owner: docker-registry}
