"""Remembers a place in an epoch's data, and gets a new iterator to that same place.

An iterator cannot be saved. But it gives the same batches again if it draws the same random numbers, and those
are drawn at three moments: when it is made, at its first batch, and for the batch that is loaded ahead.
"""

from __future__ import annotations

import time
from contextlib import suppress
from itertools import islice
from typing import Any, Callable, Iterator, NamedTuple

import torch
from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .. import random_state
from ..ranks import say
from .patches import Patches

# Workers have random states of their own, which only loading the same batches again can restore.
LONGEST_RELOAD_SECONDS = 60.0
INNER_PARTS = ("base_dataloader", "batch_sampler", "sampler")
EPOCH_COUNTERS = ("epoch", "iteration")


class Position(NamedTuple):
    batches: int = 0
    workers_were_running: bool = False
    at_creation: Any = None
    at_first_batch: Any = None
    at_latest_batch: Any = None


class Epoch:
    """Follows one pass over the training data. Make it just before the iterator is made."""

    def __init__(self, loaders: list[Any]) -> None:
        self._loaders = loaders
        running = any(getattr(loader, "_iterator", None) is not None for loader in loaders)
        self.position = Position(workers_were_running=running, at_creation=self.random_state(gpus=False))

    def before_batch(self) -> None:
        state, old = self.random_state(gpus=False, loaders=not self.position.at_first_batch), self.position
        self.position = old._replace(at_first_batch=old.at_first_batch or state, at_latest_batch=state)

    def count(self, batches: int = 1) -> None:
        self.position = self.position._replace(batches=self.position.batches + batches)

    def random_state(self, gpus: bool = True, loaders: bool = True) -> dict[str, Any]:
        """Return the random state of the process, and that of the loaders' own generators and epoch counters."""
        state = random_state.capture(gpus)
        state["loaders"] = own = {}
        for path, part in self._parts() if loaders else ():
            for name, value in vars(part).items():
                if isinstance(value, torch.Generator):
                    own[path, name] = value.get_state()
                elif name in EPOCH_COUNTERS and isinstance(value, int):
                    own[path, name] = value
        return state

    def restore(self, state: dict[str, Any] | None) -> None:
        if not state:
            return
        random_state.restore(state)
        parts = dict(self._parts())
        for (path, name), value in state.get("loaders", {}).items():
            current = getattr(parts.get(path), name, None)
            if isinstance(current, torch.Generator):
                current.set_state(value)
            elif isinstance(current, int):
                setattr(parts[path], name, value)

    def seek(self, position: Position, make_iterator: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """Return an iterator whose next batch is the one after `position`."""
        # Starting persistent workers draws a number, so they must start now only if they did the first time.
        for loader in (getattr(it, "base_dataloader", it) for it in self._loaders):
            if getattr(loader, "persistent_workers", False):
                loader._iterator = iter(loader) if position.workers_were_running else None
        self.restore(position.at_creation)
        iterator = make_iterator()
        self.restore(position.at_first_batch)
        with suppress(StopIteration):
            if position.batches > 1:
                self._discard(iterator, position.batches - 1)
                self.restore(position.at_latest_batch)
            if position.batches:
                next(iterator)
        self.position = position
        return iterator

    def _discard(self, iterator: Iterator[Any], batches: int) -> None:
        """Drop batches by their indices where that is possible, since loading them can take as long as training."""
        loader = self._loaders[0]
        inner: list[Any] = []
        by_index = (
            len(self._loaders) == 1
            and isinstance(loader, DataLoader)
            and not isinstance(loader.dataset, IterableDataset)
            and not hasattr(loader, "slice_fn")  # With this, accelerate loads every rank's batches on rank 0.
        )

        def note_iterator(next_index: Any, torch_iterator: Any) -> Any:
            inner[:] = [torch_iterator]
            return next_index(torch_iterator)

        with Patches() as patches:
            patches.wrap(_BaseDataLoaderIter, "_next_index", note_iterator)
            next(iterator)
        batches -= 1
        if by_index and inner:
            in_flight = loader.num_workers * (loader.prefetch_factor or 0) + 2
            deadline = time.monotonic() + (LONGEST_RELOAD_SECONDS if loader.num_workers else 0)
            while batches > in_flight and time.monotonic() < deadline:
                next(iterator)
                batches -= 1
            if batches > in_flight:
                if loader.num_workers:
                    say("skipping ahead in the data. Its order is exact, but random augmentations will differ.")
                for _ in islice(inner[0]._sampler_iter, batches - in_flight):
                    batches -= 1
        for _ in range(batches):
            next(iterator)

    def _parts(self) -> Iterator[tuple[str, Any]]:
        waiting, seen = [(str(index), loader) for index, loader in enumerate(self._loaders)], set()
        while waiting:
            path, part = waiting.pop()
            if id(part) not in seen and hasattr(part, "__dict__"):
                seen.add(id(part))
                yield path, part
                waiting += [(f"{path}.{name}", vars(part)[name]) for name in INNER_PARTS if name in vars(part)]
