"""Finds the objects of which each rank holds only a share, as with FSDP. Rank 0's copy of those is not the whole."""

from __future__ import annotations

import sys
from typing import Any, Iterator, Mapping

from .ranks import Ranks

SHARDED_TENSORS = {"DTensor", "ShardedTensor"}


class _OwnPartOfZero:
    """ZeroRedundancyOptimizer gives its state only after it has been gathered on one rank, where it may not fit."""

    def __init__(self, optimizer: Any) -> None:
        self._optimizer = optimizer

    def state_dict(self) -> dict[str, Any]:
        groups = [{key: it for key, it in group.items() if key != "params"} for group in self._optimizer.param_groups]
        return {"own": self._optimizer.optim.state_dict(), "groups": groups}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimizer.optim.load_state_dict(state["own"])
        for group, settings in zip(self._optimizer.param_groups, state["groups"]):
            group.update(settings)


def savable(value: Any) -> Any:
    return _OwnPartOfZero(value) if "ZeroRedundancyOptimizer" in class_names(value) else value


def states_and_shares(objects: Mapping[str, Any], ranks: Ranks) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the states that all ranks have in common, and this rank's shares. Every rank must call it."""
    outlines = {}
    try:
        # Every rank asks for the states, since some are gathered by a collective.
        states = {name: value.state_dict() for name, value in objects.items()}
        if ranks.size > 1:
            outlines = {name: _outline(objects[name], state) for name, state in states.items()}
    finally:
        # The other ranks wait here, also for one that has failed.
        everyones = ranks.gather(outlines)
    shares = {
        name: state
        for name, state in states.items()
        if isinstance(objects[name], _OwnPartOfZero)
        or any(SHARDED_TENSORS & class_names(it) for it in _tensors(state))
        or any(other.get(name) != outlines.get(name) for other in everyones)
    }
    return {name: state for name, state in states.items() if name not in shares}, shares


def _outline(value: Any, state: Any) -> list[tuple[object, ...]]:
    """Return shapes and checksums. Buffers are left out, since DDP hands rank 0's to all ranks before each step."""
    torch: Any = sys.modules.get("torch")
    buffers = {it.data_ptr() for it in value.buffers() if _is_plain(it)} if "Module" in class_names(value) else set()
    outline: list[tuple[object, ...]] = []
    for tensor in _tensors(state):
        if not _is_plain(tensor):
            outline.append((type(tensor).__name__,))
        elif tensor.is_floating_point() and tensor.data_ptr() not in buffers:
            # A sum of integers is the same in any order, and so on any card. It needs no copy either.
            bits = getattr(torch, f"int{8 * tensor.element_size()}")
            outline.append((*tensor.shape, tensor.detach().view(bits).sum(dtype=bits).item()))
    return outline


def _is_plain(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided and not tensor.is_meta


def _tensors(state: Any) -> Iterator[Any]:
    if isinstance(state, Mapping):
        # An optimizer lists its parameters in the order in which each first had a gradient.
        for key in sorted(state, key=str):
            yield from _tensors(state[key])
    elif isinstance(state, (list, tuple)):
        for part in state:
            yield from _tensors(part)
    elif "torch" in sys.modules and isinstance(state, sys.modules["torch"].Tensor):
        yield state


def class_names(value: object) -> set[str]:
    """Return the names of a value's classes. Asking by name needs no import of a library that may be absent."""
    return {kind.__name__ for kind in type(value).__mro__}
