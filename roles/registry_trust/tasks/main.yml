---
- name: Resolve the registry's name
  ansible.builtin.lineinfile:
    path: /etc/hosts
    regexp: '\s{{ cluster_registry_name | regex_escape }}$'
    line: "{{ __cluster_control_address }} {{ cluster_registry_name }}"
  when: registry_trust_edit_hosts_file | bool

- name: Read the cluster's authority # noqa: run-once[task]
  ansible.builtin.slurp:
    src: "{{ __cluster_pki_dir }}/ca.crt"
  delegate_to: "{{ __cluster_control_host }}"
  run_once: true
  register: __registry_trust_ca

# Both engines read these at every pull, so neither needs a restart. The trailing slash makes the folders.
- name: Trust the registry in Docker and containerd
  ansible.builtin.template:
    src: "{{ item.name }}"
    dest: /etc/{{ item.engine }}/certs.d/{{ __cluster_registry }}/
    mode: "0644"
    directory_mode: "0755"
  loop:
    - {engine: docker, name: ca.crt}
    - {engine: containerd, name: hosts.toml}
