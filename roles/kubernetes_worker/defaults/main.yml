---
# How long the token made for one join stays valid.
kubernetes_worker_token_lifetime: 10m
