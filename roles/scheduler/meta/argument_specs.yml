---
argument_specs:
  main:
    short_description: Install the TrainingJob resource and its scheduler
    options:
      scheduler_virtual_clusters:
        description: Each virtual cluster and its share, such as 2 nodes or 4 GPUs. The rest goes to default.
        type: raw
      scheduler_cells_file:
        description: A HiveD config to use in place of those shares, relative to the inventory.
        type: str
      scheduler_preemption_grace_seconds:
        description: The most time that a preempted or borrowing job gets to save, whatever it asks for.
        type: int
      scheduler_default_image:
        description: The image of jobs that name none.
        type: str
      scheduler_replicas:
        description: How many schedulers run. One leads and the others stand by.
        type: int
      scheduler_node_lost_seconds:
        description: How long a node may be other than Ready before its jobs move elsewhere.
        type: int
      scheduler_lease_seconds:
        description: How long a task runs on when it cannot reach the shared volume.
        type: int
      scheduler_start_timeout_seconds:
        description: How long a placed task may keep failing to start, for example to pull its image.
        type: int
      scheduler_notebook_idle_seconds:
        description: How long a notebook may be idle before it halts. With 0 it never does.
        type: int
