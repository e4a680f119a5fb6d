---
argument_specs:
  main:
    short_description: Install Docker Engine, keeping the settings that it already has
    options:
      docker_daemon_settings:
        description: Merged into /etc/docker/daemon.json, over what is there.
        type: dict
