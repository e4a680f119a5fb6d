"""Captures and restores the random number generators of Python, NumPy and PyTorch."""

from __future__ import annotations

import random
import sys
from typing import Any

MERSENNE_TWISTER_BYTES = 624 * 4 + 4

_last_numpy_state: tuple[bytes, Any] = (b"", None)


def capture(gpus: bool = True) -> dict[str, Any]:
    state: dict[str, Any] = {"python": random.getstate()}
    if "numpy" in sys.modules:
        state["numpy"] = _numpy_state(sys.modules["numpy"].random)
    if "torch" in sys.modules:
        torch = sys.modules["torch"]
        state["torch"] = torch.get_rng_state()
        if gpus and torch.cuda.is_initialized():
            state["cuda"] = torch.cuda.get_rng_state_all()
    return state


def _numpy_state(numpy_random: Any) -> Any:
    """Return NumPy's state. Asking for it is most of the hooks' cost in a step, so that is done only after a draw."""
    global _last_numpy_state
    generator: Any = numpy_random.get_bit_generator() if hasattr(numpy_random, "get_bit_generator") else None
    if type(generator).__name__ != "MT19937":
        return numpy_random.get_state()
    import ctypes

    memory = ctypes.string_at(generator.ctypes.state_address, MERSENNE_TWISTER_BYTES)
    earlier_memory, state = _last_numpy_state
    # The fourth item says that a normal number is held in reserve, and drawing that one changes no memory.
    if memory != earlier_memory or state[3]:
        state = numpy_random.get_state()
        _last_numpy_state = memory, state
    return state


def restore(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    if "numpy" in state:
        import numpy

        numpy.random.set_state(state["numpy"])
    if "torch" in state:
        import torch

        torch.set_rng_state(state["torch"])
        if "cuda" in state:
            torch.cuda.set_rng_state_all(state["cuda"][: torch.cuda.device_count()])
