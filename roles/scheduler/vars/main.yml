---
__scheduler_public_url: "{{ __cluster_registry_scheme }}://{{ cluster_public_address }}"
__scheduler_registry:
  host: "{{ __cluster_registry }}"
  url: "{{ __cluster_registry_scheme }}://{{ __cluster_control_address }}:{{ cluster_registry_port }}"
  pushUrl: "{{ __scheduler_public_url }}:{{ cluster_public_registry_port }}"
  tokenUrl: "{{ __scheduler_public_url }}:{{ cluster_public_registry_token_port }}/token"
  ca: "{{ __scheduler_ca.content | b64decode }}"
