"""Warns when a subclass of transformers' Trainer trains in a loop of its own, which autosave cannot follow."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from torch.optim import optimizer

from ..autosave import Autosave
from . import say_autosave_is_off

# These remove the optimizer hooks that are in place.
_watches: list[Any] = []


def watch_subclasses(trainer_class: Any) -> None:
    watched = {trainer_class.train}

    def on_subclass(__subclass: Any, **options: Any) -> None:
        super(trainer_class, __subclass).__init_subclass__(**options)
        owner: Any = next(kind for kind in __subclass.__mro__ if "train" in vars(kind))
        if owner is not trainer_class and inspect.isfunction(vars(owner)["train"]) and owner.train not in watched:
            owner.train = _watched(owner.train)
            watched.add(owner.train)

    if hasattr(optimizer, "register_optimizer_step_post_hook"):
        trainer_class.__init_subclass__ = classmethod(on_subclass)


def stop_watching() -> None:
    """Call this when Trainer.train is reached."""
    while _watches:
        _watches.pop().remove()


def _watched(train: Any) -> Any:
    """Return a `train` that warns at an optimizer's first step, unless Trainer.train has been reached by then."""

    @functools.wraps(train)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        reasons = [f"{type(self).__name__}.train does not call Trainer.train. Use jobkit_task.Checkpoint in its loop"]

        def on_step(*_: object) -> None:
            if reasons and not Autosave.in_use:
                say_autosave_is_off(reasons.pop())

        stop_watching()
        _watches.append(optimizer.register_optimizer_step_post_hook(on_step))
        try:
            return train(self, *args, **kwargs)
        finally:
            stop_watching()

    return wrapper
