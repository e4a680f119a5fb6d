"""A small CNN, trained by several workers whose weights live on a parameter server. It draws its own pictures."""

import json
import os
import time
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

SIDE, CLASSES, BATCH = 16, 4, 32
STEPS = int(os.environ.get("STEPS", 300))


def whereabouts() -> tuple[dict[str, list[str]], str, int]:
    if "CLUSTER_SPEC" in os.environ:  # TonY
        return json.loads(os.environ["CLUSTER_SPEC"]), os.environ["JOB_NAME"], int(os.environ["TASK_INDEX"])
    config = json.loads(os.environ["TF_CONFIG"])  # Kubeflow
    return config["cluster"], config["task"]["type"], config["task"]["index"]


def pictures(random: np.random.Generator, count: int) -> tuple[Any, Any]:
    """Noise with one stroke in it: level, upright, falling or rising."""
    images, labels = random.normal(0, 0.3, (count, SIDE, SIDE, 1)), random.integers(CLASSES, size=count)
    along = np.arange(-3, 4)
    for image, label in zip(images, labels, strict=True):
        (down, right), (row, column) = [(0, 1), (1, 0), (1, 1), (-1, 1)][label], random.integers(3, SIDE - 3, size=2)
        image[row + down * along, column + right * along] += 1
    return images, labels


def network(images: Any) -> Any:
    for layer, (inputs, outputs) in enumerate([(1, 8), (8, 16)]):
        kernel = tf.get_variable(f"kernel{layer}", (3, 3, inputs, outputs))
        images = tf.nn.relu(tf.nn.conv2d(images, kernel, padding="VALID"))
    return tf.reduce_max(images, axis=(1, 2)) @ tf.get_variable("dense", (16, CLASSES))


def main() -> None:
    cluster, role, index = whereabouts()
    tf.disable_eager_execution()
    # A worker talks to the parameter servers only, so it does not mind another worker's leaving.
    config = tf.ConfigProto(device_filters=["/job:ps", f"/job:{role}/task:{index}"])
    server = tf.distribute.Server(cluster, job_name=role, task_index=index, config=config)
    print(f"{role} {index} runs TensorFlow {tf.__version__} from {tf.sysconfig.get_lib()}")
    if role == "ps":
        server.join()  # for ever: it is stopped when the job is done

    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=f"/job:worker/task:{index}")):
        images, labels = tf.placeholder(tf.float32, (None, SIDE, SIDE, 1)), tf.placeholder(tf.int64, (None,))
        logits, step = network(images), tf.train.get_or_create_global_step()
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
        learn = tf.train.AdamOptimizer(0.01).minimize(loss, global_step=step)
        accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))
        finished = tf.get_variable("finished", initializer=0, trainable=False)
        finish, uninitialized = finished.assign_add(1, use_locking=True), tf.report_uninitialized_variables()

    random = np.random.default_rng(index)
    with tf.Session(server.target, config=config) as session:
        if index == 0:
            session.run(tf.global_variables_initializer())
        while session.run(uninitialized).size:
            time.sleep(0.2)
        for own_step in range(1, STEPS + 1):
            _, value = session.run([learn, loss], dict(zip((images, labels), pictures(random, BATCH), strict=True)))
            if own_step % 100 == 0:
                print(f"step {own_step} here, {session.run(step)} in all: loss {value:.3f}")
        session.run(finish)
        if index == 0:
            while session.run(finished) < len(cluster["worker"]):
                time.sleep(0.2)
            score = session.run(accuracy, dict(zip((images, labels), pictures(random, 1000), strict=True)))
            print(f"accuracy {score:.3f} after {session.run(step)} steps")


if __name__ == "__main__":
    main()
