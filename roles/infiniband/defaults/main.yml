---
# Give gangs this host's InfiniBand devices, if it has any. Their traffic then bypasses the rules that keep users apart.
infiniband_enabled: true
