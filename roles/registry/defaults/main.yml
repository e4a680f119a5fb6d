---
# Where images are kept.
registry_data_dir: /var/lib/docker-registry
# The room set aside for images, if they would be on the system's disk. It can grow. 0 sets none aside.
registry_disk_gib: auto
# How long a new certificate is valid.
registry_certificate_days: 825
