name: spirals
image: jobkit-workbench # PyTorch, with TensorBoard's writer
cpus: 0.5
steps:
  prepare:
    command: python prepare.py
  train:
    after: prepare
    command: python train.py
    replicas: 2
    gpus: 3 # so that on the lab each has a host to itself
  evaluate:
    after: train
    command: python evaluate.py
  serve:
    after: evaluate
    serve: {model: train/model.pt2}
