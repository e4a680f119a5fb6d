# jobkit submit examples/mpi --image IMAGE, with an image that has Open MPI and mpi4py.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: sums
spec:
  slotsPerWorker: 1
  runPolicy:
    backoffLimit: 0
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          containers:
            - name: launcher
              image: example.test/open-mpi
              securityContext: {runAsUser: 1000}
              command: [mpirun, python3, sums.py]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: example.test/open-mpi
              securityContext: {runAsUser: 1000}
              command: [/usr/sbin/sshd, -De]
