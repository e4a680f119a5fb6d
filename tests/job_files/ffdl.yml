name: 鸟类 birds
description: Tells birds apart
version: "1.0"
learners: 2
gpus: 1
cpus: 0.5
memory: 2Gb
data_stores:
  - id: store
    type: mount_cos
    training_data:
      container: pictures
    training_results:
      container: models
    connection:
      auth_url: http://store.test
      user_name: reader
      password: pa55word
framework:
  name: tensorflow
  version: "1.10"
  command: >
    python3 train.py --data ${DATA_DIR}
      --rate 0.10
