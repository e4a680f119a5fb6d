---
argument_specs:
  main:
    short_description: Install and configure containerd, keeping the settings that it already has
    options:
      containerd_root:
        description: Where images and containers are kept. If empty, it stays where it is, by default /var/lib/containerd.
        type: str
      containerd_cri_settings:
        description: Merged into the CRI plugin's table in config.toml, over what is there.
        type: dict
      containerd_open_files:
        description: How many files a task may have open. It applies to pods that start afterwards.
        type: int
