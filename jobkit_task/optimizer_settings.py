"""Notices the optimizer's settings that were changed between two attempts, which loading a save would undo."""

from __future__ import annotations

import os
from typing import Any, Callable, Iterator, Mapping, Sequence

# A group's learning rate is the first of these that it has. The later ones follow from it by the schedule.
RATES = ("max_lr", "initial_lr", "lr", "min_lr")
# These are a scheduler's progress, or follow from the job's size.
NOT_SETTINGS = ("last_epoch", "total_steps", "best", "num_bad_epochs", "cooldown_counter", "T_cur", "T_i")


class OptimizerSettings:
    """Make this while the optimizers are as the script made them, before a save is loaded into them.

    Each save keeps `in_force`, with which the next attempt compares its own settings.
    """

    def __init__(self, groups: Sequence[Mapping[str, Any]], schedulers: Sequence[Any]) -> None:
        self.in_force = {
            "groups": [{**_numbers(group, RATES), "lr": _rate(group)} for group in groups],
            "schedulers": [_numbers(vars(it), NOT_SETTINGS) for it in _with_inner(schedulers)],
        }

    def apply_changes(
        self, saved: dict[str, Any] | None, groups: Sequence[Any], schedulers: Sequence[Any], say: Callable[[str], None]
    ) -> None:
        """Call this once the save is loaded. Without `groups`, as for a sharded optimizer, it only reports."""
        if not saved:
            return
        schedulers = list(_with_inner(schedulers))
        # A scheduler that is not PyTorch's may keep the rate anywhere, and a callback may have added groups.
        is_known = len(groups) == len(saved["groups"]) == len(self.in_force["groups"]) and all(
            type(it).__module__ == "torch.optim.lr_scheduler" for it in schedulers
        )
        messages = []
        for kind, index, name, before, now in list(self._changes(saved)):
            change = f"the script has changed {'the learning rate' if name == 'lr' else name} from {before} to {now}"
            if is_known and kind == "groups" and _apply(groups[index], schedulers, name, before, now):
                messages.append(f"{change}, and training follows it.")
            else:
                self.in_force[kind][index][name] = before
                messages.append(
                    f"{change}, but the saved value stays in force. To train with the new value, start anew with "
                    f"`jobkit submit --from {os.environ.get('JOBKIT_JOB', 'JOB')}`."
                )
        for message in dict.fromkeys(messages):
            say(message)

    def _changes(self, saved: dict[str, Any]) -> Iterator[tuple[str, int, str, Any, Any]]:
        for kind, parts in self.in_force.items():
            for index, (before, now) in enumerate(zip(saved[kind], parts)):
                for name in now:
                    if before.get(name, now[name]) != now[name]:
                        yield kind, index, name, before[name], now[name]


def groups_of(optimizers: Sequence[Any]) -> list[dict[str, Any]]:
    return [group for optimizer in optimizers for group in optimizer.param_groups]


def _apply(group: dict[str, Any], schedulers: list[Any], name: str, before: Any, now: Any) -> bool:
    """Return whether the setting could be changed. Others, such as momentum, decide what state the optimizer keeps."""
    if name == "weight_decay":
        group[name] = now
        return True
    if name != "lr" or not before or now is None:
        return False
    # The schedule keeps its shape and its place, and only its height changes.
    factor = now / before
    group.update({rate: group[rate] * factor for rate in RATES if rate in group})
    for scheduler in schedulers:
        for index in (index for index, it in enumerate(scheduler.optimizer.param_groups) if it is group):
            for rates in ("base_lrs", "max_lrs", "_last_lr"):
                if rates in vars(scheduler):
                    # Schedulers in a chain can share one list, so it is not changed in place.
                    scaled = [it * factor if at == index else it for at, it in enumerate(getattr(scheduler, rates))]
                    setattr(scheduler, rates, scaled)
    return True


def _rate(group: Mapping[str, Any]) -> float | None:
    rate = next((group[name] for name in RATES if name in group), None)
    return None if rate is None else float(f"{float(rate):.12g}")


def _numbers(values: Mapping[str, Any], apart_from: tuple[str, ...]) -> dict[str, Any]:
    def is_number(value: object) -> bool:
        return all(map(is_number, value)) if isinstance(value, tuple) else type(value) in (int, float)

    return {name: it for name, it in values.items() if is_number(it) and name not in apart_from and name[:1] != "_"}


def _with_inner(schedulers: Sequence[Any]) -> Iterator[Any]:
    """Yield each scheduler, and those that it chains. A wrapper of accelerate's stands for the one inside it."""
    for scheduler in schedulers:
        if type(scheduler).__name__ == "AcceleratedScheduler":
            scheduler = scheduler.scheduler
        yield scheduler
        yield from _with_inner(getattr(scheduler, "_schedulers", ()))
