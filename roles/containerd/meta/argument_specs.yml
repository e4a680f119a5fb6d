---
argument_specs:
  main:
    short_description: Install and configure containerd, which runs pods
    options:
      containerd_root:
        description: Where images and containers are kept.
        type: path
      containerd_cri_settings:
        description: More plain keys for the CRI plugin's table in config.toml.
        type: dict
