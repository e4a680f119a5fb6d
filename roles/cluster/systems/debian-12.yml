---
releases: [debian-12]
package_names:
  # docker.io holds the client, and its classic builder stands in for buildx.
  docker-cli: []
  docker-buildx: []
