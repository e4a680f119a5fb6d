---
# Merged into /etc/docker/daemon.json, over what is there.
docker_daemon_settings: {}
