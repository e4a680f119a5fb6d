---
- name: Find the images that the registry lacks
  registry_images:
    images: >-
      {{ __cluster_bundle.images if __cluster_elastic_hosts
         else __cluster_bundle.images | dict2items | rejectattr('key', 'match', 'adaptdl(-sched|-cuda)?$') | items2dict }}
    url: "{{ __cluster_registry_scheme }}://{{ __registry_host }}"
    ca_file: "{{ __cluster_pki_dir }}/ca.crt"
    token_url: "{{ __cluster_registry_scheme }}://{{ cluster_address }}:{{ cluster_registry_token_port }}/token"
    wait_seconds: "{{ cluster_wait_seconds }}"
  register: __registry_lacks

- name: Push the missing images
  ansible.builtin.include_tasks: push.yml
  when: __registry_lacks.missing | length > 0

- name: Remove what an interrupted push left
  ansible.builtin.file:
    path: "{{ __registry_staging_dir }}"
    state: absent
