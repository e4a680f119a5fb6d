"""Changes attributes for the length of one training call, so that the script finds its objects as it left them."""

from __future__ import annotations

import functools
from contextlib import ExitStack
from typing import Any, Callable


class Patches(ExitStack):
    def set(self, owner: Any, name: str, value: Any) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Replace a method with `wrapper`, which gets the original as its first argument."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        self.set(owner, name, wrapped)

    def silence(self, owner: Any, name: str, result: Any = None) -> None:
        self.set(owner, name, lambda *args, **kwargs: result)
