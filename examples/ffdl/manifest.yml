# jobkit submit examples/ffdl
name: Resumable TensorFlow
description: Saves every 1,000 steps, and goes on from there after a halt
version: "1.0"
learners: 1
gpus: 0
cpus: 1
memory: 2Gb

data_stores:
  - id: local
    type: mount_cos
    training_data:
      container: spirals
    training_results:
      container: spiral-models

framework:
  name: tensorflow
  version: "2.20.0"
  command: >
    python train.py --data ${DATA_DIR}/points.npz --checkpoints ${RESULT_DIR}/checkpoints
      --steps 20000
