"""The latest report of each node's agent."""

import time
from collections.abc import Iterator

from jobkit.model.health import NodeReport, TaskReport

# An agent reports every 30 s.
FRESH_SECONDS = 75


class Readings:
    def __init__(self) -> None:
        self.reports: dict[str, NodeReport] = {}
        self._fresh_until: dict[str, float] = {}
        self._tasks: dict[str, dict[str, TaskReport]] = {}

    def put(self, node: str, report: NodeReport, is_new: bool) -> None:
        """A report that was there before this scheduler is as old as its node's clock says."""
        age = 0 if is_new else abs(time.time() - report.time)
        self.reports[node], self._fresh_until[node] = report, time.monotonic() + FRESH_SECONDS - age
        self._tasks[node] = {task.uid: task for task in report.tasks}

    def drop(self, node: str) -> None:
        for index in (self.reports, self._fresh_until, self._tasks):
            index.pop(node, None)

    def is_fresh(self, node: str) -> bool:
        return time.monotonic() < self._fresh_until.get(node, 0)

    def fresh(self) -> Iterator[tuple[str, NodeReport]]:
        return ((node, report) for node, report in list(self.reports.items()) if self.is_fresh(node))

    def of_pod(self, node: str, uid: str) -> TaskReport | None:
        return self._tasks[node].get(uid) if self.is_fresh(node) else None
