---
# Where images and containers are kept.
containerd_root: /var/lib/containerd
# More plain keys for the CRI plugin's table in config.toml.
containerd_cri_settings: {}
