# jobkit submit examples/pytorchjob
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: line
spec:
  nprocPerNode: "2"
  runPolicy:
    backoffLimit: 2
  pytorchReplicaSpecs:
    Master:
      template: &template
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:latest
              command: [torchrun, train.py]
    Worker:
      replicas: 1
      template: *template
