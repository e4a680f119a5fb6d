# jobkit submit examples/parameter_server/tfjob.yaml --code
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: strokes
spec:
  tfReplicaSpecs:
    PS:
      replicas: 1
      template: &template
        spec:
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:2.20.0
              command: [python, train.py]
              resources:
                requests: {cpu: 500m, memory: 1Gi}
    Worker:
      replicas: 2
      template: *template
