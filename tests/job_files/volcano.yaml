apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: erupt
spec:
  schedulerName: volcano
  minAvailable: 3
  plugins:
    env: []
    pytorch: [--master=master, --worker=big-worker, --port=1234]
  policies:
    - {event: PodFailed, action: RestartJob}
  tasks:
    - name: master
      replicas: 1
      policies:
        - {event: TaskCompleted, action: CompleteJob}
      template: &template
        spec:
          containers:
            - name: main
              image: example.test/erupt:1
              resources:
                limits: {nvidia.com/gpu: 1, memory: 8Gi}
    - name: big-worker
      replicas: 2
      template: *template
