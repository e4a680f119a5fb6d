"""DeepSpeed's ZeRO splits a save by rank, and refuses to load it into another number of ranks."""

from __future__ import annotations

import importlib
from typing import Any

from ..ranks import Ranks
from ..saves import Save
from .patches import Patches


def load_what_fits(save: Save, ranks: Ranks, patches: Patches) -> None:
    def load_checkpoint(load: Any, engine: Any, *args: Any, **kwargs: Any) -> Any:
        if engine.zero_optimization_stage() == 3:
            raise SystemExit(
                f"jobkit: ZeRO-3 cannot load the save of {save.world_size} ranks into {ranks.size}. "
                f"Resume with the earlier size, or delete {save.folder.parent} to start anew."
            )
        if not engine.zero_optimization_stage():
            return load(engine, *args, **kwargs)
        ranks.say("ZeRO cannot share its optimizer among another number of ranks, so the optimizer starts anew.")
        path, unloaded = load(engine, *args, **{**kwargs, "load_module_only": True, "load_lr_scheduler_states": False})
        if engine.lr_scheduler and unloaded.get("lr_scheduler"):
            engine.lr_scheduler.load_state_dict(unloaded["lr_scheduler"])
        return path, unloaded

    if save.world_size != ranks.size:
        patches.wrap(importlib.import_module("deepspeed").DeepSpeedEngine, "load_checkpoint", load_checkpoint)
