apiVersion: batch/v1
kind: Job
metadata:
  name: shards
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      subdomain: peers
      containers:
        - name: main
          image: example.test/shards:1
          command: [python, train.py, --rank, $(JOB_COMPLETION_INDEX)]
          resources:
            limits: {nvidia.com/gpu: 1, memory: 8Gi}
