# With no Dockerfile and no image, this folder is sent to run on the cluster's trainer image.
apiVersion: adaptdl.petuum.com/v1
kind: AdaptDLJob
metadata:
  name: bert
spec:
  maxReplicas: 2
  template:
    spec:
      containers:
        - name: main
          command: [python3, train.py]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {nvidia.com/gpu: 1}
