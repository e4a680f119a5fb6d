---
__scheduler_public_url: "{{ __cluster_registry_scheme }}://{{ cluster_public_address }}"
__scheduler_registry:
  host: "{{ __cluster_registry }}"
  url: "{{ __cluster_registry_scheme }}://{{ __cluster_control_address }}:{{ cluster_registry_port }}"
  pushUrl: "{{ __scheduler_public_url }}:{{ cluster_public_registry_port }}"
  tokenUrl: "{{ __scheduler_public_url }}:{{ cluster_public_registry_token_port }}/token"
  ca: "{{ __scheduler_ca.content | b64decode }}"
__scheduler_is_divided: "{{ scheduler_virtual_clusters is truthy or scheduler_cells_file is truthy }}"
__scheduler_settings:
  shares: "{{ scheduler_virtual_clusters }}"
  file: "{{ scheduler_cells_file }}"
  inventory_dir: "{{ inventory_dir | default('.') }}"
  hosts: "{{ groups.all | reject('in', __cluster_elastic_hosts) }}"
__scheduler_gpu_image: >-
  {{ __cluster_images.pytorch_cuda
     if 'pytorch-cuda' in __cluster_bundle.images and scheduler_default_image == __cluster_images.pytorch
     else scheduler_default_image }}
__scheduler_images: >-
  {{ {'jobkit-workbench': __cluster_images.workbench}
     | combine({'jobkit-workbench-cuda': __cluster_images.workbench_cuda} if 'workbench-cuda' in __cluster_bundle.images else {})
     | combine({'jobkit-tensorflow': __cluster_images.tensorflow} if 'tensorflow' in __cluster_bundle.images else {}) }}
