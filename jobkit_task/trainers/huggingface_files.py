"""Writes and reads the weights, the optimizer and the schedule of a transformers Trainer.

The Trainer's own checkpoints are not used for an unsharded model. They obey settings such as save_only_model,
cannot hold every model, and run subclasses' code that may publish them.
"""

from __future__ import annotations

import dataclasses
import shutil
from pathlib import Path
from typing import Any

from ..saves import dump, load
from .patches import Patches

WEIGHTS, OPTIMIZER, STATE = "weights.pt", "optimizer.pt", "trainer_state.json"


def is_sharded(trainer: Any) -> bool:
    return bool(
        trainer.is_deepspeed_enabled
        or trainer.is_fsdp_enabled
        or any(hasattr(parameter, "device_mesh") for parameter in trainer.model.parameters())
    )


def write(trainer: Any, folder: Path, first_rank: bool) -> None:
    if is_sharded(trainer):
        # DeepSpeed and FSDP save the weights along with the optimizer.
        if not trainer.is_deepspeed_enabled and not trainer.is_fsdp_enabled:
            trainer.save_model(str(folder), _internal_call=True)
        trainer._save_optimizer_and_scheduler(str(folder))
    elif first_rank:
        dump(_weights(_bare(trainer.model)), folder / WEIGHTS)
        dump((trainer.optimizer.state_dict(), trainer.lr_scheduler.state_dict()), folder / OPTIMIZER)
    if first_rank:
        # Metrics need not be valid JSON, so they are saved with the rank's own state.
        plain = dataclasses.replace(trainer.state, log_history=[], best_metric=None, stateful_callbacks={})
        plain.save_to_json(str(folder / STATE))


def read_when_asked(trainer: Any, folder: Path, patches: Patches) -> None:
    """Arrange that `train(resume_from_checkpoint=folder)` reads what `write` wrote."""

    def load_weights(*args: Any, **kwargs: Any) -> None:
        model = _bare(trainer.model)
        unknown = model.load_state_dict(load(folder / WEIGHTS), strict=False).unexpected_keys
        if unknown:
            raise RuntimeError(f"The model no longer has {unknown[0]}. To start anew, delete {folder.parent}.")

    def load_optimizer(*args: Any, **kwargs: Any) -> None:
        if (folder / OPTIMIZER).exists():
            # Several ranks' copies might not fit in one host's memory.
            optimizer, schedule = load(folder / OPTIMIZER, onto_own_gpu=trainer.args.world_size > 1)
            trainer.optimizer.load_state_dict(optimizer)
            trainer.lr_scheduler.load_state_dict(schedule)

    patches.silence(trainer, "_load_rng_state")
    if (folder / WEIGHTS).exists():
        patches.set(trainer, "_load_from_checkpoint", load_weights)
        patches.set(trainer, "_load_optimizer_and_scheduler", load_optimizer)


def drop_optimizer(folder: Path) -> None:
    for path in folder.glob("optimizer*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _bare(model: Any) -> Any:
    return getattr(model, "_orig_mod", model)


def _weights(model: Any) -> dict[str, Any]:
    weights: dict[str, Any] = model.state_dict()
    if not getattr(model, "peft_config", None):
        return weights
    # The script loads the frozen base model again, which is nearly all of the size.
    changing = {name for name, parameter in model.named_parameters() if parameter.requires_grad}
    changing.update(name for name, _ in model.named_buffers())
    return {name: value for name, value in weights.items() if name in changing}
