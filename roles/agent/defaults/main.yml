---
# Whether the agent is privileged, which it must be to read GPUs and the kernel's log.
agent_privileged: true
