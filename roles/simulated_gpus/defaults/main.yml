---
# How many to advertise. With 0 the node is left alone.
simulated_gpus_count: 0
# The node's label nvidia.com/gpu.product.
simulated_gpus_product: Simulated-GPU
