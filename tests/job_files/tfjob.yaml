# As exported from a cluster, with the policy in both of its places.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: Birds_v2
  namespace: vision
  creationTimestamp: null
  resourceVersion: "81"
  uid: 00000000-0000-4000-8000-000000000000
spec:
  backoffLimit: 4
  runPolicy:
    cleanPodPolicy: Running
    activeDeadlineSeconds: 7200
    ttlSecondsAfterFinished: 600
  tfReplicaSpecs:
    PS:
      replicas: 2
      restartPolicy: ExitCode
      template:
        spec:
          containers:
            - name: tensorflow
              image: images.test/birds:3.10
              args: [--rate, 0.10]
              ports:
                - {name: tfjob-port, containerPort: 3333}
    Worker:
      replicas: 3
      restartPolicy: OnFailure
      template:
        metadata:
          labels: {team: vision}
        spec:
          terminationGracePeriodSeconds: 120
          tolerations: [{key: slow}]
          containers:
            - name: exporter
              image: images.test/exporter:1
              readinessProbe:
                httpGet: {port: 9000, path: /}
            - name: tensorflow
              image: images.test/birds:3.10
              command: [python, train.py, --config=$(TF_CONFIG)]
              env:
                - {name: SEED, value: "007"}
              resources:
                requests: {cpu: 500m, nvidia.com/gpu: 1}
                limits: {memory: 4Gi}
              volumeMounts:
                - {name: data, mountPath: /data, readOnly: true}
                - {name: settings, mountPath: /settings}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: datasets}
            - name: settings
              configMap: {name: birds, defaultMode: 0644}
    Evaluator:
      template:
        spec:
          containers:
            - {name: tensorflow, image: "images.test/birds:3.10", command: [python, evaluate.py]}
status:
  conditions:
    - {type: Failed, status: "True"}
