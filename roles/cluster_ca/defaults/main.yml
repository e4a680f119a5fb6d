---
# How long a new authority is valid.
cluster_ca_valid_days: 7300
