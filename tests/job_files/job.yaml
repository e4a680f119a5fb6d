name: 鸟类 Native
image: images.test/birds:3.10
grace: 2m
secrets: {TOKEN: pa55word}
env: {SEED: 007, URL: "http://{{secret TOKEN}}@store.test"}
roles:
  server:
    command: python server.py
    awaited: false
    memory: 512Mi
    ports: 7000
  worker:
    command: [python, train.py, --rate, 0.10]
    replicas: 2
    gpus: 1
    cpus: 0.5
    volumes: [datasets:ro, ":scratch:/scratch"]
    variables:
      SERVER: "{{server-0.host}}:7000"
      WORKER_{{index + 1}}: {value: "{{ip}}", forEach: worker}
      FIRST: {value: "yes", onlyIndex: 0}
