"""Who starts next, and where. Pure: no Kubernetes, no I/O, no clock."""
