---
- name: Install Docker Engine
  bundled_packages:
    names: [docker.io|docker-ce, docker-cli|docker-ce-cli, docker-buildx|docker-buildx-plugin|docker-ce-cli]
    repository: "{{ __cluster_package_repository }}"

- name: Read the settings that Docker has
  ansible.builtin.slurp:
    src: /etc/docker/daemon.json
  register: __docker_file
  failed_when: __docker_file.content is undefined and 'not found' not in __docker_file.msg | lower

# Not every package of Docker makes it.
- name: Make the folder for the settings
  ansible.builtin.file:
    path: /etc/docker
    state: directory
    mode: "0755"
  when: __docker_file.content is undefined

- name: Merge ours into them
  ansible.builtin.copy:
    content: "{{ __docker_merged | to_nice_json(indent=2) }}\n"
    dest: /etc/docker/daemon.json
    mode: "0644"
    backup: true
    # Debian 12's Docker has no such check.
    validate: sh -c '! dockerd --help | grep -q -e --validate || dockerd --validate --config-file %s'
  when: __docker_merged != __docker_existing

- name: Run Docker
  current_service:
    name: docker
    reads: [/etc/docker/daemon.json]
    # A reload turns live-restore on, so containers that were already there survive the restart.
    reload_first: true
