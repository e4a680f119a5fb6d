# Several roles. Settings at the top are defaults for all of them.
name: squares
cpus: 0.25
roles:
  server:
    command: python server.py
    awaited: false # stopped when the workers have finished
  worker:
    command: python worker.py
    replicas: 2
