"""Tells two spirals apart. It knows nothing of halts: it saves every 1,000 steps, and loads what it finds."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

SAVE_EVERY, BATCH = 1000, 64


def spirals(file: Path) -> tuple[Any, Any]:
    if not file.exists():
        random = np.random.default_rng(0)
        turn, labels = random.uniform(0.5, 9, 4096), random.integers(2, size=4096)
        points = turn[:, None] * np.stack([np.cos(turn + np.pi * labels), np.sin(turn + np.pi * labels)], 1)
        np.savez(file, points=(points + random.normal(0, 0.3, points.shape)) / 4, labels=labels)
    data = np.load(file)
    return tf.constant(data["points"], tf.float32), tf.constant(data["labels"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--checkpoints", required=True)
    parser.add_argument("--steps", type=int, required=True)
    options = parser.parse_args()

    points, labels = spirals(options.data)
    layers = [tf.keras.layers.Dense(32, "relu"), tf.keras.layers.Dense(32, "relu"), tf.keras.layers.Dense(2)]
    model, optimizer = tf.keras.Sequential([tf.keras.Input((2,)), *layers]), tf.keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)
    step = tf.Variable(0)
    saves = tf.train.CheckpointManager(
        tf.train.Checkpoint(model=model, optimizer=optimizer, step=step), options.checkpoints, max_to_keep=2
    )

    def loss_on(inputs: Any, wanted: Any) -> Any:
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(wanted, model(inputs)))

    def learn() -> None:
        batch = tf.random.uniform([BATCH], maxval=len(labels), dtype=tf.int32)
        with tf.GradientTape() as tape:
            loss = loss_on(tf.gather(points, batch), tf.gather(labels, batch))
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        step.assign_add(1)

    saves.restore_or_initialize()
    print(f"starting at step {int(step)}: loss {loss_on(points, labels):.6f}")
    learn_quickly = tf.function(learn)
    while int(step) < options.steps:
        learn_quickly()
        if int(step) % SAVE_EVERY == 0:
            print(f"saving at step {int(step)}: loss {loss_on(points, labels):.6f}")
            saves.save(int(step))
    print(f"finished at step {int(step)}")


if __name__ == "__main__":
    main()
