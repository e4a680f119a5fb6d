---
- name: Look for each image in the registry
  ansible.builtin.command:
    argv: [skopeo, inspect, --raw, "docker://{{ __cluster_images[item] }}"]
  loop: [jobkit, pytorch]
  register: __existing_cluster_images
  changed_when: false
  failed_when: false
  check_mode: false

- name: Push those that it lacks
  ansible.builtin.command:
    argv:
      - skopeo
      - --insecure-policy
      - copy
      - --quiet
      - --preserve-digests
      - oci:{{ cluster_bundle_dir }}/images:{{ item }}
      - docker://{{ existing_cluster_image_prefix }}/{{ item }}:{{ __cluster_bundle.images[item].tag }}
  loop: "{{ __existing_cluster_images.results | selectattr('rc') | map(attribute='item') }}"
  changed_when: true
