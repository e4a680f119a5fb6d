"""Keeps track of the tasks that a playbook is running, and of the hosts that each still waits for."""

import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace

# A task that ends sooner than this is never reported as running.
QUIET_SECONDS = 5
PREFIX = "STILL RUNNING "
SHOWN_HOSTS = 6


@dataclass(frozen=True)
class RunningTask:
    key: str
    name: str
    hosts: frozenset[str] = frozenset()
    began: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def waiting(self) -> str:
        minutes, seconds = divmod(int(self.seconds), 60)
        return f"{f'{minutes} min ' if minutes else ''}{seconds} s, waiting for {few(self.hosts)}"


class RunningTasks:
    """One thread may record while another reads."""

    def __init__(self) -> None:
        self._tasks: dict[str, RunningTask] = {}
        self._lock = threading.Lock()

    def start(self, host: str, key: str, name: str) -> None:
        with self._lock:
            task = self._tasks.get(key) or RunningTask(key, name)
            self._tasks[key] = replace(task, hosts=task.hosts | {host})

    def end(self, host: str) -> None:
        with self._lock:
            left = (replace(task, hosts=task.hosts - {host}) for task in self._tasks.values())
            self._tasks = {task.key: task for task in left if task.hosts}

    def clear(self) -> None:
        with self._lock:
            self._tasks = {}

    def tasks(self) -> list[RunningTask]:
        with self._lock:
            return list(self._tasks.values())


def few(hosts: Collection[str]) -> str:
    more = f" and {len(hosts) - SHOWN_HOSTS} more" if len(hosts) > SHOWN_HOSTS else ""
    return ", ".join(sorted(hosts)[:SHOWN_HOSTS]) + more
