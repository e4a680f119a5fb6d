name: ddp
command: [python, train.py]
replicas: 2
# Each task takes a whole host of the lab. Its GPUs are simulated, so there the model trains on CPUs.
gpus: 4
memory: 4Gi
