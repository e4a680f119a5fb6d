---
argument_specs:
  main:
    short_description: Install the TrainingJob resource and its scheduler
    options:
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
