---
- name: Install the registry
  bundled_packages:
    names: [docker-registry, skopeo, python3-jwt]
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
    - {path: "{{ registry_data_dir }}", owner: docker-registry}

- name: Issue the registry's certificate
  ansible.builtin.import_tasks: certificate.yml

- name: Start the registry and its login service
  ansible.builtin.import_tasks: services.yml

- name: Load the bundle's images
  ansible.builtin.import_tasks: images.yml
