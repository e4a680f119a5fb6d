---
# The nodes to add, drain or remove, as a list or with commas between them.
node_names: []
# How long a drain waits for jobs to save and stop.
node_drain_timeout_seconds: 3600
# Have a drain also delete pods that nothing would create again.
node_drain_force: false
