"""Puts the node's picture together, once a second, and decides when to report it."""

import logging
import os
import queue
import random
import threading
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from jobkit.model.health import NodeReport
from jobkit_platform.agent import containers, kernel_log
from jobkit_platform.agent.assignments import Assignments
from jobkit_platform.agent.diagnosis import Diagnosis
from jobkit_platform.agent.driver import Driver
from jobkit_platform.agent.task import TICK_SECONDS, Gpus, TaskWatch

log = logging.getLogger(__name__)
READING_SECONDS = 5
# With this period, 200 nodes write 6.7 times a second. News is reported at once, but a node cannot have it for ever.
REPORT_SECONDS, MOST_EXTRA_REPORTS, EXTRA_REPORT_SECONDS = 30, 5, 120
RETRY_SECONDS = 5


def _in_background(work: Callable[[], None]) -> None:
    """An agent that has lost one of its threads must start again, and not go on half blind."""

    def work_or_die() -> None:
        try:
            work()
        except Exception:
            log.exception("the agent failed")
            os._exit(1)

    threading.Thread(target=work_or_die, daemon=True).start()


class Pace:
    """It says when a report is due."""

    def __init__(self, now: float) -> None:
        # Agents that start together must not go on writing together.
        self._due, self._at = now + random.uniform(0, REPORT_SECONDS), now
        self._extras: float = MOST_EXTRA_REPORTS

    def is_due(self, now: float, has_news: bool) -> bool:
        self._extras, self._at = min(MOST_EXTRA_REPORTS, self._extras + (now - self._at) / EXTRA_REPORT_SECONDS), now
        if now < self._due:
            if not has_news or self._extras < 1:
                return False
            self._extras -= 1
        self._due = now + REPORT_SECONDS
        return True

    def retry(self, now: float) -> None:
        self._due = now + RETRY_SECONDS


class Node:
    def __init__(self, root: Path, seconds: float = READING_SECONDS) -> None:
        """`root` is the host's own root folder."""
        self._root, self._seconds = root, seconds
        self._driver, self._assignments = Driver(root, seconds), Assignments(root)
        self._diagnosis = Diagnosis(self._driver, Path("/proc/sys/kernel/random/boot_id").read_text(), seconds)
        self._xids: queue.SimpleQueue[kernel_log.Xid] = queue.SimpleQueue()
        self._gpus = Gpus({}, {}, [])
        # By the names of the containers' logs. Those that are no users' have None.
        self._tasks: dict[str, TaskWatch | None] = {}

    def start(self) -> None:
        for work in (self._driver.follow, self._read_kernel_log, self._keep_looking):
            _in_background(work)

    def _read_kernel_log(self) -> None:
        for xid in kernel_log.follow(self._root / "dev/kmsg"):
            self._xids.put(xid)

    def _keep_looking(self) -> None:
        while True:
            self._look()
            try:
                xid = self._xids.get(timeout=min(TICK_SECONDS, self._seconds))
                reports = (task.report for task in self._tasks.values() if task)
                holders = {card: (it.namespace, it.pod) for it in reports if it for card in it.cards}
                self._diagnosis.hear(xid, holders)
                while True:
                    self._diagnosis.hear(self._xids.get_nowait(), holders)
            except queue.Empty:
                pass

    def _look(self) -> None:
        names = containers.log_names(self._root)
        self._assignments.refresh()
        faults, known = self._diagnosis.faults(), {fault.id for fault in self._gpus.faults}
        for fault in (fault for fault in faults if fault.id not in known):
            log.warning("%s", fault.message)
        cards = {
            it.uuid: replace(it, is_offered=self._assignments.is_offered(it.uuid)) for it in self._diagnosis.cards()
        }
        self._gpus = Gpus(cards, self._assignments.by_pod, faults)
        self._tasks = {name: self._tasks[name] if name in self._tasks else self._watch(name) for name in names}

    def _watch(self, log_name: str) -> TaskWatch | None:
        if not (container := containers.find(self._root, log_name)):
            return None
        task = TaskWatch(container, lambda: self._gpus, self._seconds)
        threading.Thread(target=task.run, daemon=True).start()
        return task

    def news(self) -> object:
        """Return a value that changes whenever the scheduler should hear at once."""
        gpus, reports = self._gpus, [task.report for task in self._tasks.values() if task]
        offered = {card.uuid for card in gpus.cards.values() if card.is_offered}
        struck = {it.uid for it in reports if it and any(fault.strikes(it.cards) for fault in gpus.faults)}
        return {fault.id for fault in gpus.faults}, offered, struck, {it.uid for it in reports if it and it.is_hung}

    def report(self) -> NodeReport:
        tasks = (task.take_report() for task in self._tasks.values() if task)
        return NodeReport(time.time(), list(self._gpus.cards.values()), list(filter(None, tasks)), self._gpus.faults)

    def keep_reporting(self, publish: Callable[[NodeReport], bool]) -> None:
        pace, told = Pace(time.monotonic()), None
        while True:
            time.sleep(min(TICK_SECONDS / 2, self._seconds))
            if pace.is_due(time.monotonic(), (news := self.news()) != told):
                told = news
                if not publish(self.report()):
                    pace.retry(time.monotonic())
