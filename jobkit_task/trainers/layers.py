"""Describes a model briefly, to tell whether a save fits it and whether its weights have been swapped."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.parameter import is_lazy


def layers_of(model: Any) -> list[tuple[int, ...]]:
    """Names are left out, since wrappers such as torch.compile change them. ZeRO-3 keeps the true shape aside."""
    return [() if is_lazy(it) else tuple(getattr(it, "ds_shape", it.shape)) for it in model.parameters()]


def checksums_of(model: Any) -> list[float]:
    """A script may evaluate with averaged weights in place of the trained ones, and those must not be saved."""
    return [it.detach().real.sum(dtype=torch.float32).item() for it in model.parameters() if it.requires_grad]
