"""Makes jobkit_ops.virtual_clusters available to role scheduler. It is imported late: every task loads this file."""

import json
from collections.abc import Callable
from typing import Any

from ansible.utils.display import Display


def virtual_clusters_plan(settings: str, node_list: str | None = None) -> dict[str, Any]:
    from jobkit_ops import virtual_clusters

    plan = virtual_clusters.plan(json.loads(settings), node_list)
    for warning in plan["warnings"]:
        Display().warning(warning)
    return plan


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"virtual_clusters_plan": virtual_clusters_plan}
