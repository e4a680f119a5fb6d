---
__docker_existing: "{{ (__docker_file.content | default('') | b64decode | trim or '{}') | from_json }}"
__docker_merged: >-
  {{ __docker_existing | docker_settings(docker_daemon_settings, __cluster_registry, cluster_registry_plain_http | bool) }}
