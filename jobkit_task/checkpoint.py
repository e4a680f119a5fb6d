"""Halt and resume for a training loop that is written by hand."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

from . import random_state
from .autosave import Autosave
from .halt import EXIT_CODE
from .optimizer_settings import OptimizerSettings, groups_of
from .ranks import Ranks
from .saves import Save, dump, load
from .shares import savable, states_and_shares

OBJECTS = "objects.pt"


class Checkpoint:
    """Restores the named objects from the newest save, if there is one, and saves them while `steps` runs.

    An object has `state_dict` and `load_state_dict`, and rank 0 saves it for all ranks. Each rank saves its own share
    of a sharded object, and its own copy of a dict and of the objects in `per_rank`. Every rank makes its Checkpoint,
    after `init_process_group`.
    """

    def __init__(self, *, per_rank: Mapping[str, Any] | None = None, **objects: Any) -> None:
        self._objects = {name: value for name, value in objects.items() if not isinstance(value, dict)}
        self._per_rank = {name: value for name, value in objects.items() if isinstance(value, dict)}
        self._per_rank.update(per_rank or {})
        for name, value in (*self._objects.items(), *self._per_rank.items()):
            if not isinstance(value, dict) and not hasattr(value, "load_state_dict"):
                raise TypeError(f"{name} cannot be restored: it has no load_state_dict. Put plain values in a dict.")
        self._ranks = Ranks()
        self._autosave = Autosave(self._ranks, (sorted(self._objects), sorted(self._per_rank)), {})
        self._random: dict[str, Any] | None = None
        #: The number of steps that are done.
        self.step = 0
        named = [*self._objects.values(), *self._per_rank.values()]
        optimizers = [it for it in named if hasattr(it, "param_groups")]
        schedulers = [it for it in named if _is_scheduler(it)]
        self._optimizer_settings = OptimizerSettings(groups_of(optimizers), schedulers)
        save = self._autosave.newest
        if save:
            shares = self._shares_in(save)
            self._autosave.announce_resume()
            own = save.state_of(self._ranks.rank)
            _restore(self._objects, {**load(save.folder / OBJECTS), **shares})
            _restore(self._per_rank, own["objects"])
            self._optimizer_settings.apply_changes(
                own.get("in_force"), groups_of(optimizers), schedulers, self._ranks.say
            )
            self.step, self._random = save.step, own["random"]

    def steps(
        self, total: int, save_every: int | None = None, on_halt: Callable[[int], object] | None = None
    ) -> Iterator[int]:
        """Yield the numbers of the steps that remain, counting from 1.

        It saves at the job's autosave interval, after every `save_every` steps, and after the last step.
        On a halt it saves, calls `on_halt` with the step, and raises SystemExit(143) on every rank.
        """
        autosave = self._autosave
        autosave.start()
        # This comes last, since setting up a loop, such as starting a DataLoader, draws random numbers.
        if self._random:
            random_state.restore(self._random)
            self._random = None
        try:
            while self.step < total:
                yield self.step + 1
                self.step += 1
                saved = None
                if autosave.save_is_due() or self.step == total or (save_every and self.step % save_every == 0):
                    saved = autosave.save(self.step, self._write, finished=self.step == total)
                if autosave.halting:
                    if saved and on_halt:
                        on_halt(self.step)
                    autosave.prepare_to_exit()
                    raise SystemExit(EXIT_CODE)
        finally:
            autosave.close()

    def _shares_in(self, save: Save) -> dict[str, Any]:
        if not any(save.folder.glob("share-*.pt")):
            return {}
        if save.world_size != self._ranks.size:
            raise SystemExit(
                f"jobkit: the save holds the shares of {save.world_size} ranks, which do not fit {self._ranks.size}. "
                f"Resume with the earlier size, or delete {save.folder.parent} to start anew."
            )
        return dict(load(save.folder / f"share-{self._ranks.rank}.pt"))

    def _write(self, folder: Path) -> dict[str, Any]:
        states, shares = states_and_shares({name: savable(it) for name, it in self._objects.items()}, self._ranks)
        if self._ranks.rank == 0:
            dump(states, folder / OBJECTS)
        if shares:
            dump(shares, folder / f"share-{self._ranks.rank}.pt")
        return {
            "objects": _states(self._per_rank),
            "random": random_state.capture(),
            "in_force": self._optimizer_settings.in_force,
        }


def _is_scheduler(value: object) -> bool:
    is_optimizer_or_model = hasattr(value, "param_groups") or hasattr(value, "forward")
    return hasattr(value, "optimizer") and hasattr(value, "step") and not is_optimizer_or_model


def _states(objects: dict[str, Any]) -> dict[str, Any]:
    return {
        name: savable(value).state_dict() if hasattr(value, "state_dict") else value for name, value in objects.items()
    }


def _restore(objects: dict[str, Any], states: dict[str, Any]) -> None:
    for name, value in objects.items():
        if hasattr(value, "load_state_dict"):
            savable(value).load_state_dict(states[name])
        else:
            value.clear()
            value.update(states[name])
