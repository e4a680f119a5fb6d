"""Makes the rule for Fabric Manager available to the roles."""

from collections.abc import Callable
from typing import Any

from jobkit_ops import gpus


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"fabric_problems": gpus.fabric_problems}
