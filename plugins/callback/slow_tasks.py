"""Names a slow task while it runs. With skipped tasks hidden, Ansible names a task only once a host has finished it."""

import sys
import threading
import time
from contextlib import suppress
from typing import Any

from ansible.plugins.callback import CallbackBase

from jobkit_ops.cluster.running import PREFIX, RunningTask, RunningTasks

# ansible-doc reads this without running it, so the first default repeats QUIET_SECONDS.
DOCUMENTATION = """
name: slow_tasks
type: aggregate
short_description: Name a slow task while it runs, with its time so far and the hosts that it waits for
options:
  after:
    description: Seconds until a task is first named.
    type: float
    default: 5
    env: [name: JOBKIT_SLOW_TASK_AFTER]
  every:
    description: Seconds until it is named again.
    type: float
    default: 30
    env: [name: JOBKIT_SLOW_TASK_EVERY]
"""
POLL_SECONDS = 0.25


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "slow_tasks"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self) -> None:
        super().__init__()
        self._running = RunningTasks()
        self._reporter = threading.Thread(target=self._report, name="slow_tasks", daemon=True)

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        # A pause speaks for itself, and may be reading an answer.
        if task.action.rpartition(".")[2] != "pause":
            self._running.start(host.get_name(), task._uuid, task.get_name())
        # By now Mitogen has forked its helper, which it does without Ansible's lock.
        if self._reporter.ident is None:
            self._reporter.start()

    def v2_runner_on_ok(self, result: Any) -> None:
        self._running.end(result.host.get_name())

    v2_runner_on_skipped = v2_runner_on_unreachable = v2_runner_on_ok

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._running.end(result.host.get_name())

    def v2_playbook_on_play_start(self, play: Any) -> None:
        self._running.clear()

    def v2_playbook_on_stats(self, stats: Any) -> None:
        self._running.clear()

    def _report(self) -> None:
        after, every = self.get_option("after"), self.get_option("every")
        due: dict[float, float] = {}
        while True:
            time.sleep(POLL_SECONDS)
            tasks = self._running.tasks()
            due = {task.began: due.get(task.began, after) for task in tasks}
            for task in tasks:
                if task.seconds >= due[task.began]:
                    due[task.began] = task.seconds + every
                    self._say(task)

    def _say(self, task: RunningTask) -> None:
        # Ansible holds this lock while it forks, so no worker inherits a stream in the middle of a write.
        with self._display._lock, suppress(BrokenPipeError):
            self._display.display(f"{PREFIX}[{task.name}] {task.waiting()}")
            sys.stdout.flush()  # Ansible leaves its output to a file or a pipe in the buffer.
