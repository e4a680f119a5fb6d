---
- name: Look for each image in the registry
  ansible.builtin.command:
    argv: [skopeo, inspect, --raw, "docker://{{ existing_cluster_image_prefix }}/{{ item }}@{{ __cluster_bundle.images[item].digest }}"]
  loop: "{{ ['jobkit', 'pytorch', 'pytorch-cuda'] | select('in', __cluster_bundle.images) }}"
  register: __existing_cluster_images
  changed_when: false
  failed_when: false
  check_mode: false

# Ubuntu 22.04's skopeo has no --preserve-digests. Any skopeo leaves an image as it is when it pushes to a digest,
# and then finds every layer there when it pushes to the tag.
- name: Push those that it lacks
  ansible.builtin.command:
    argv:
      - skopeo
      - --insecure-policy
      - copy
      - --quiet
      - oci:{{ cluster_bundle_dir }}/images:{{ item.0 }}
      - docker://{{ existing_cluster_image_prefix }}/{{ item.0 }}{{ item.1.mark }}{{ __cluster_bundle.images[item.0][item.1.by] }}
  loop: >-
    {{ __existing_cluster_images.results | selectattr('rc') | map(attribute='item')
       | product([{'by': 'digest', 'mark': '@'}, {'by': 'tag', 'mark': ':'}]) }}
  loop_control:
    label: "{{ item.0 }}, by {{ item.1.by }}"
  changed_when: true
