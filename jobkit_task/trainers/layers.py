"""Describes a model briefly, to tell whether a save fits it and whether its weights have been swapped."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.parameter import is_lazy


def layers_of(model: Any) -> list[tuple[int, ...]]:
    """Return the layers' shapes, which ZeRO-3 keeps aside. Names are left out, since torch.compile changes them."""
    return [() if is_lazy(it) else tuple(getattr(it, "ds_shape", it.shape)) for it in model.parameters()]


def checksums_of(model: Any) -> list[float]:
    """Return sums that show whether a script has swapped in averaged weights, which must not be saved."""
    return [it.detach().real.sum(dtype=torch.float32).item() for it in model.parameters() if it.requires_grad]
