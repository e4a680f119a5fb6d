---
# Where images are kept.
registry_data_dir: /var/lib/docker-registry
# How long a new certificate is valid.
registry_certificate_days: 825
