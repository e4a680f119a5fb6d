apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: speech
spec:
  nprocPerNode: "4"
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      template: &template
        spec:
          containers:
            - name: pytorch
              image: images.test/speech:1
              command: [torchrun, --node_rank=$(RANK), train.py]
              resources:
                limits: {nvidia.com/gpu: 4}
    Master:
      template: *template
