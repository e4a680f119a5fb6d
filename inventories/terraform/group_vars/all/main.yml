---
# Settings here win over the module's jobkit_variables. roles/*/defaults/main.yml describes each.
cluster_users:
  - name: trainer
