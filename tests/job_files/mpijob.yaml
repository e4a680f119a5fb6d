apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: ring
spec:
  slotsPerWorker: 2
  sshAuthMountPath: /home/trainer/.ssh
  runPolicy:
    backoffLimit: 1
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          containers:
            - name: launcher
              image: example.test/ring:1
              command: [mpirun, python, train.py]
    Worker:
      replicas: 3
      template:
        spec:
          containers:
            - name: worker
              image: example.test/ring:1
              command: [/usr/sbin/sshd]
              args: [-De, -f, /home/trainer/.sshd_config]
              readinessProbe:
                tcpSocket: {port: 2222}
              resources:
                limits: {nvidia.com/gpu: 2, memory: 8Gi}
