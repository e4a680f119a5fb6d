---
- name: Note the node's GPUs
  ansible.builtin.set_fact:
    __nvidia_docker_count: "{{ __cluster_gpu_count }}"
    __nvidia_docker_labels:
      metadata:
        labels:
          nvidia.com/gpu.present: "true"
          nvidia.com/gpu.product: "{{ __cluster_survey.gpus.products | gpu_product_label }}"

- name: Label the node with its GPUs
  ansible.builtin.command:
    argv: >-
      {{ __cluster_kubectl.split() + ['patch', 'node', inventory_hostname, '--patch', __nvidia_docker_labels | to_json]
         + (['--dry-run=server'] if ansible_check_mode else []) }}
  delegate_to: "{{ __cluster_control_host }}"
  register: __nvidia_docker_labelled
  changed_when: "'no change' not in __nvidia_docker_labelled.stdout"
  check_mode: false

# Helm would wait for every node, and then not say which one is at fault.
- name: Install the device plugin and the RuntimeClass # noqa: run-once[task]
  chart_release:
    name: jobkit-nvidia
    files: "{{ lookup('chart', __cluster_project_dir ~ '/charts/nvidia') }}"
    chart_values:
      image: "{{ __cluster_platform_prefix }}/nvidia-device-plugin@{{ __cluster_bundle.images['nvidia-device-plugin'].digest }}"
    wait: false
  delegate_to: "{{ __cluster_control_host }}"
  run_once: true

- name: Wait until every node advertises all its GPUs # noqa: run-once[task]
  advertised_gpus:
    expected: "{{ dict(ansible_play_hosts | zip(__nvidia_docker_counts)) }}"
    seconds: "{{ nvidia_docker_advertise_seconds }}"
  vars:
    __nvidia_docker_counts: "{{ ansible_play_hosts | map('extract', hostvars, '__nvidia_docker_count') | map('default', 0) }}"
  delegate_to: "{{ __cluster_control_host }}"
  run_once: true
  when: not ansible_check_mode
