apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: stretchy
spec:
  elasticPolicy:
    minReplicas: 2
    maxReplicas: 6
    maxRestarts: 9
    rdzvConf:
      - {key: join_timeout, value: "900"}
  pytorchReplicaSpecs:
    Worker:
      replicas: 6
      template:
        spec:
          containers:
            - name: pytorch
              image: images.test/stretchy:1
              command: [torchrun, train.py]
              resources:
                limits: {nvidia.com/gpu: 2}
