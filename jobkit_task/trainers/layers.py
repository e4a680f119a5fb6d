"""Describes a model well enough to tell whether a save fits it."""

from __future__ import annotations

from typing import Any

from torch.nn.parameter import is_lazy


def layers_of(model: Any) -> list[tuple[int, ...]]:
    """Names are left out, since wrappers such as torch.compile change them. ZeRO-3 keeps the true shape aside."""
    return [() if is_lazy(it) else tuple(getattr(it, "ds_shape", it.shape)) for it in model.parameters()]
