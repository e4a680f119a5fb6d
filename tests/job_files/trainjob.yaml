apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: tune
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    image: example.test/tune:1
    command: [torchrun, train.py]
    numNodes: 3
    env:
      - {name: SEED, value: "7"}
    resourcesPerNode:
      limits: {nvidia.com/gpu: 2, memory: 8Gi}
