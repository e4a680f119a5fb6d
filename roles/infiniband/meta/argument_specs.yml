---
argument_specs:
  main:
    short_description: Give gangs the hosts' InfiniBand devices
    options:
      infiniband_enabled:
        description: Give gangs this host's InfiniBand devices, if it has any. Their traffic then bypasses the rules that keep users apart.
        type: bool
