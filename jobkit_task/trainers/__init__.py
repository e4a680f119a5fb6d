"""Makes the stock trainers halt and resume with no change to the script.

The hooks lean on private methods, so they go only into versions whose training loop is known.
"""

from __future__ import annotations

import functools
import importlib
import os
import re
import sys
from types import ModuleType
from typing import Any

from ..ranks import say

# Each library has the method that trains, the oldest version that works, and the first that is unknown.
LIBRARIES = {
    "transformers": ("train", (4, 47), (6, 0)),
    "lightning": ("fit", (2, 2), (3, 0)),
    "pytorch_lightning": ("fit", (2, 2), (3, 0)),
}


def hook(module: ModuleType) -> None:
    """Hook the Trainer in a library's module, which has just been imported."""
    library = module.__name__.partition(".")[0]
    method, oldest, unknown = LIBRARIES[library]
    version = str(getattr(sys.modules[library], "__version__", "of an unknown version"))
    if not oldest <= tuple(map(int, re.findall(r"\d+", version)[:2])) < unknown:
        handled = f"{oldest[0]}.{oldest[1]} to {unknown[0] - 1}.x"
        _stay_out(module.Trainer, method, f"it works with {library} {handled}, and this is {version}")
        return
    hooks = importlib.import_module(".huggingface" if library == "transformers" else ".lightning", __name__)
    missing = [name for name in hooks.NEEDED if not hasattr(module.Trainer, name)]
    if missing:
        _stay_out(module.Trainer, method, f"the Trainer of {library} {version} has no {missing[0]}")
    else:
        hooks.install(module)


def say_autosave_is_off(reason: str) -> None:
    if os.environ.get("LOCAL_RANK", "0") == "0":
        say(f"autosave is off: {reason}. A halt loses the work since the script's own last checkpoint.")


def _stay_out(trainer_class: Any, method: str, reason: str) -> None:
    original = getattr(trainer_class, method)

    @functools.wraps(original)
    def train(*args: Any, **kwargs: Any) -> Any:
        say_autosave_is_off(reason)
        return original(*args, **kwargs)

    setattr(trainer_class, method, train)
