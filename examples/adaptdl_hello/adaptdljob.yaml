apiVersion: adaptdl.petuum.com/v1
kind: AdaptDLJob
metadata:
  generateName: hello-
spec:
  template:
    spec:
      containers:
        - name: main
          command: [python3, /root/hello_world.py]
