---
argument_specs:
  main:
    short_description: Choose, drain and forget nodes, from the control host
    options:
      node_names:
        description: The nodes to add, drain or remove, as a list or with commas between them.
        type: list
        elements: str
      node_drain_timeout_seconds:
        description: How long a drain waits for jobs to save and stop.
        type: int
      node_drain_force:
        description: Have a drain also delete pods that nothing would create again.
        type: bool
