---
- name: Install the login service
  ansible.builtin.copy:
    src: token_server.py
    dest: "{{ __registry_dir }}/token_server.py"
    mode: "0644"

- name: Configure the registry and the login service
  ansible.builtin.template:
    src: "{{ item | basename }}.j2"
    dest: "{{ item }}"
    mode: "0644"
  loop:
    - /etc/docker/registry/config.yml
    - /etc/systemd/system/jobkit-registry-token.service

- name: Run the login service
  current_service:
    name: jobkit-registry-token
    reads: ["{{ __registry_dir }}/token_server.py", "{{ __registry_dir }}/tls.crt"]
    listens_on: "{{ cluster_registry_token_port }}"

- name: Run the registry
  current_service:
    name: docker-registry
    reads: [/etc/docker/registry/config.yml, "{{ __registry_dir }}/tls.crt"]
    listens_on: "{{ cluster_registry_port }}"
