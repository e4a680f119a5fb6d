"""Makes the rules for versions available to the roles."""

from collections.abc import Callable
from typing import Any

from jobkit_ops import versions
from jobkit_ops.bundle import manifest


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "bundle_obstacle": manifest.obstacle,
            "engine_packages": versions.engine_packages,
            "host_obstacle": versions.host_obstacle,
            "upgrade_obstacle": versions.upgrade_obstacle,
        }
