---
argument_specs:
  main:
    short_description: Make a node advertise GPUs that it does not have, for trying the scheduler
    options:
      simulated_gpus_count:
        description: How many to advertise. With 0 the node is left alone.
        type: int
      simulated_gpus_product:
        description: The node's label nvidia.com/gpu.product.
        type: str
