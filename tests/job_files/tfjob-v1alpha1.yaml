apiVersion: kubeflow.org/v1alpha1
kind: TFJob
metadata:
  generateName: oldest-
spec:
  replicaSpecs:
    - template: &template
        spec:
          restartPolicy: OnFailure
          containers:
            - {name: tensorflow, image: "images.test/oldest:1", command: [train]}
    - {tfReplicaType: WORKER, replicas: 2, tfPort: 4444, template: *template}
  terminationPolicy:
    chief: {replicaName: WORKER, replicaIndex: 0}
