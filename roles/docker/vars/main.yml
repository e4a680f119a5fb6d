---
__docker_existing: "{{ (__docker_file.content | default('') | b64decode | trim or '{}') | from_json }}"
__docker_nvidia:
  runtimes: {nvidia: {path: /usr/bin/nvidia-container-runtime}}
  features: {cdi: true}
__docker_wanted: "{{ (__docker_nvidia if __cluster_uses_nvidia else {}) | combine(docker_daemon_settings, recursive=true) }}"
__docker_merged: >-
  {{ __docker_existing | docker_settings(__docker_wanted, __cluster_registry, cluster_registry_plain_http | bool) }}
