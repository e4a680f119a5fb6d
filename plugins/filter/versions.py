"""Makes the rule for upgrades available to the roles."""

from collections.abc import Callable
from typing import Any

from jobkit_ops import versions


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"upgrade_obstacle": versions.upgrade_obstacle}
