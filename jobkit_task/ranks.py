"""Lets the ranks of one training run talk to each other without touching their GPUs."""

from __future__ import annotations

import atexit
import os
import sys
from datetime import timedelta
from typing import Any, Callable, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

# The other ranks wait this long while the first one writes a large model to a slow volume.
PATIENCE = timedelta(hours=2)

# The keys are weak, so that destroying the default group also ends ours and its threads.
_cpu_groups: WeakKeyDictionary[Any, _CpuGroup] = WeakKeyDictionary()


class Ranks:
    """All processes of PyTorch's default group, or this process alone."""

    def __init__(self, alone: bool = False) -> None:
        dist: Any = sys.modules.get("torch.distributed")
        together = not alone and dist and dist.is_available() and dist.is_initialized()
        self._dist = dist
        self.rank: int = self._dist.get_rank() if together else 0
        self.size: int = self._dist.get_world_size() if together else 1

    @property
    def _group(self) -> Any:
        return _cpu_group(self._dist)

    def highest(self, *numbers: float) -> list[float]:
        if self.size == 1:
            return list(numbers)
        torch = sys.modules["torch"]
        values = torch.tensor(numbers, dtype=torch.float64, device="cpu" if self._group else "cuda")
        self._dist.all_reduce(values, self._dist.ReduceOp.MAX, self._group)
        return list(values.tolist())

    def wait_for_all(self) -> None:
        self.highest(0)

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            self._dist.all_gather_object(values, value, self._group)
        return values

    def from_first(self, action: Callable[[], T]) -> T:
        """Run `action` on rank 0. Every rank gets its result or its exception."""
        if self.size == 1:
            return action()
        outcome: list[Any] = [None, None]
        if self.rank == 0:
            try:
                outcome[0] = action()
            except Exception as error:
                outcome[1] = error
        self._dist.broadcast_object_list(outcome, 0, self._group)
        result: T = outcome[0]
        if outcome[1]:
            raise outcome[1]
        return result

    def say(self, text: str) -> None:
        if self.rank == 0:
            say(text)


def say(text: str) -> None:
    # A progress bar leaves its line unfinished.
    bars = getattr(getattr(sys.modules.get("tqdm"), "tqdm", None), "_instances", None)
    sys.stderr.write(("\n" if bars else "") + f"jobkit: {text}\n")
    sys.stderr.flush()


class _CpuGroup:
    """A Gloo group, which waits for no GPU and cannot get between the collectives of the training."""

    def __init__(self, dist: Any) -> None:
        self.group = dist.new_group(backend="gloo", timeout=PATIENCE)
        # Before PyTorch 2, a group is its own backend.
        if hasattr(self.group, "_get_backend"):
            self._backend = self.group._get_backend(sys.modules["torch"].device("cpu"))

    def __del__(self) -> None:
        # Whichever goes last joins the threads, and in older PyTorch only the backend lets them have the GIL meanwhile.
        self.group = None


def _cpu_group(dist: Any) -> Any:
    if not dist.is_gloo_available():
        return None
    if dist.group.WORLD not in _cpu_groups:
        _cpu_groups[dist.group.WORLD] = _CpuGroup(dist)
        atexit.register(_end_cpu_groups, dist, os.getpid())
    return _cpu_groups[dist.group.WORLD].group


def _end_cpu_groups(dist: Any, owner: int) -> None:
    """End our groups' threads. One that frees a collective's tensor once Python is shutting down aborts the process."""
    # A forked child shares the connections, and has none of the threads.
    if os.getpid() != owner:
        return
    if dist.is_initialized() and dist.group.WORLD in _cpu_groups:
        dist.destroy_process_group(_cpu_groups[dist.group.WORLD].group)
    _cpu_groups.clear()
