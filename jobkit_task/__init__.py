"""Halt without losing a step. Every job can import this, and it needs only the standard library of Python 3.7.

checkpoint = jobkit_task.Checkpoint(model=model, optimizer=optimizer)
for step in checkpoint.steps(1000):
    train_one_step()

The Trainers of transformers and Lightning need none of this, because `jobkit_task.trainers` hooks them.
"""

from .checkpoint import Checkpoint
from .files import atomic_save, checkpoint_dir
from .halt import should_stop

__all__ = ["Checkpoint", "atomic_save", "checkpoint_dir", "should_stop"]
