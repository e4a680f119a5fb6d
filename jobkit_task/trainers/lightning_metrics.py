"""Carries over what a Lightning module has gathered in the current epoch, which its checkpoints leave out.

Schedulers, early stopping and the module's own on_train_epoch_end all depend on it.
"""

from __future__ import annotations

import io
import pickle
import sys
from typing import Any

import torch

CONNECTOR_METRICS = ("_callback_metrics", "_logged_metrics", "_progress_bar_metrics")
# By these Lightning knows an epoch's first batch, at which it resets the sums.
CONNECTOR_PLACE = ("_first_loop_iter", "_current_fx")


class EpochMetrics:
    """Make this before the first step, so that it can tell which attributes training has changed."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, self._module = trainer, trainer.lightning_module
        base_class = next(kind for kind in reversed(type(self._module).__mro__) if kind.__name__ == "LightningModule")
        self._inherited = set(vars(base_class()))
        self._at_start = {name: _outline(value) for name, value in vars(self._module).items()}

    def capture(self) -> tuple[bytes, list[Any]] | None:
        """Return the metrics as a pickle. Tensors are kept beside it, so that they can move to another device."""
        trainer, buffer = self._trainer, io.BytesIO()
        tensors: list[Any] = []
        names = {id(value): name for name, value in self._live_objects().items()}

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> str | int | None:
                if isinstance(value, torch.Tensor):
                    tensors.append(value.detach())
                    return len(tensors) - 1
                return names.get(id(value))

        state = {
            "logged": dict(trainer.fit_loop.epoch_loop._results),
            "reported": {name: getattr(trainer._logger_connector, name) for name in CONNECTOR_METRICS},
            "place": {name: getattr(trainer._logger_connector, name) for name in CONNECTOR_PLACE},
            "metrics": {name: _metric_state(it) for name, it in self._module.named_modules() if _is_metric(it)},
            "attributes": self._changed_attributes(),
        }
        try:
            Pickler(buffer).dump(state)
        except (pickle.PicklingError, TypeError, AttributeError):
            return None  # A script may log with a lambda. Its weights matter more than this epoch's averages.
        return buffer.getvalue(), tensors

    def restore(self, captured: tuple[bytes, list[Any]] | None) -> None:
        if captured is None:
            return
        trainer, live, (pickled, tensors) = self._trainer, self._live_objects(), captured

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, key: str | int) -> Any:
                return tensors[key] if isinstance(key, int) else live.get(key)

        state = Unpickler(io.BytesIO(pickled)).load()
        trainer.fit_loop.epoch_loop._results.update(state["logged"])
        for name, values in state["reported"].items():
            getattr(trainer._logger_connector, name).update(values)
        vars(trainer._logger_connector).update(state["place"])
        for name, metric in self._module.named_modules():
            vars(metric).update(state["metrics"].get(name, {}))
        vars(self._module).update(state["attributes"])

    def _live_objects(self) -> dict[str, Any]:
        modules = {f"module.{name}": module for name, module in self._module.named_modules()}
        return {"trainer": self._trainer, "strategy": self._trainer.strategy, **modules}

    def _changed_attributes(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self._module).items()
            if name not in self._inherited and _outline(value) != self._at_start.get(name) and _is_plain(value)
        }


def _is_metric(module: Any) -> bool:
    return isinstance(module, sys.modules["torchmetrics"].Metric)


def _metric_state(metric: Any) -> dict[str, Any]:
    """Validation goes on to update its metrics in place, so their tensors are copied."""
    state = {name: getattr(metric, name) for name in (*metric._defaults, "_update_count") if hasattr(metric, name)}
    return {name: value.clone() if isinstance(value, torch.Tensor) else value for name, value in state.items()}


def _outline(value: Any) -> Any:
    """Return a cheap sign of whether a value has changed."""
    if isinstance(value, (int, float)):
        return value
    return id(value), len(value) if isinstance(value, (list, dict)) else None


def _is_plain(value: Any) -> bool:
    if isinstance(value, (list, tuple, dict)):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    is_array = type(value) is torch.Tensor or type(value).__module__ == "numpy"
    return is_array or isinstance(value, (int, float, str))
