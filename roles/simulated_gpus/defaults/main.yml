---
# How many to advertise. With 0 the node is left alone.
simulated_gpus_count: 0
