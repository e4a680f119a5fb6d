---
# Where images and containers are kept. If empty, it stays where it is, by default /var/lib/containerd.
containerd_root: ""
# Merged into the CRI plugin's table in config.toml, over what is there.
containerd_cri_settings: {}
# How many files a task may have open. It applies to pods that start afterwards.
containerd_open_files: 65536
