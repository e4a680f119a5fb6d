---
- name: Check that the host is ours
  ansible.builtin.import_tasks: check.yml

- name: Stop Kubernetes
  ansible.builtin.import_tasks: kubernetes.yml

- name: Remove the cluster's services, routes and firewall rules
  ansible.builtin.script:
    cmd: remove-services.sh {{ cluster_pod_subnet | quote }} {{ __reset_units }}
  register: __reset_services
  changed_when: "'removed' in __reset_services.stdout"

- name: Remove the cluster's keys, database and programs
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ __reset_paths }}"

- name: Remove the cluster's names
  ansible.builtin.lineinfile:
    path: /etc/hosts
    regexp: '^\S+ ({{ cluster_api_name | regex_escape }}|{{ cluster_registry_name | regex_escape }})$'
    state: absent
