"""Gives the chart_release module the inventory's `cluster_wait_seconds`, so that no role can forget to."""

from typing import Any

from ansible.plugins.action import normal


class ActionModule(normal.ActionModule):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        self._task.args.setdefault("wait_seconds", self._templar.resolve_variable_expression("cluster_wait_seconds"))
        return dict(super().run(tmp, task_vars))
