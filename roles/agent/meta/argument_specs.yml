---
argument_specs:
  main:
    short_description: Install the agent that reads what tasks and GPUs do
    options:
      agent_privileged:
        description: Whether the agent is privileged, which it must be to read GPUs and the kernel's log.
        type: bool
