---
__nvidia_docker_path: /etc/nvidia-container-runtime/config.toml
# An older toolkit is upgraded, because only from 1.18 does it grant GPUs through CDI. A newer one stays.
__nvidia_docker_packages: >-
  {{ __cluster_bundle.packages.nvidia | dictsort | map('join', '>=')
     | reject('match', 'nvidia-docker2' if not nvidia_docker_legacy_package | bool else '$') }}
__nvidia_docker_wanted:
  # CUDA images set NVIDIA_VISIBLE_DEVICES=all. Only a mount of a host's file, which users cannot make, grants a GPU.
  accept-nvidia-visible-devices-envvar-when-unprivileged: false
  accept-nvidia-visible-devices-as-volume-mounts: true
  # The legacy mode grants GPUs behind runc's back, and systemd takes them away when it reloads. `auto` comes to this
  # mode too, but asks the driver at every container's start, so a driver that hangs would stop them all.
  nvidia-container-runtime: {mode: jit-cdi}
__nvidia_docker_existing: "{{ __nvidia_docker_file.content | default('') | b64decode | from_toml(__nvidia_docker_path) }}"
__nvidia_docker_merged: >-
  {{ __nvidia_docker_existing | combine(__nvidia_docker_wanted, nvidia_docker_runtime_settings, recursive=true) }}
__nvidia_docker_driver: >-
  {{ (nvidia_docker_driver_packages or __cluster_system.nvidia_driver_packages)
     | map('replace', 'KERNEL', __cluster_survey.kernel) }}
