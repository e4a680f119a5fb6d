"""Turns Ansible's events into a line for each play, news of slow tasks, and a few readable lines for a failure."""

import re
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.text import Text

from jobkit_ops.cluster.running import PREFIX, QUIET_SECONDS, RunningTasks, few

Event = Mapping[str, Any]
COLOURS = re.compile(r"\x1b\[[0-9;]*m")
SHOWN_LINES = 25
ENDINGS = ("runner_on_ok", "runner_on_failed", "runner_on_skipped", "runner_on_unreachable")


@dataclass
class Play:
    name: str
    began: float = field(default_factory=time.monotonic)
    results: int = 0
    # Each task that has changed something has the hosts on which it did.
    changes: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


class PlaybookProgress:
    """Hears every event of a run. Progress goes to `console`, and the playbook's own messages to standard output."""

    def __init__(self, console: Console, names_changes: bool = False, hides_unchanged: bool = False) -> None:
        """With tags, most plays only run their checks, and "done" would suggest more. They can be hidden."""
        self._console, self._names_changes, self._hides_unchanged = console, names_changes, hides_unchanged
        self.animated = console.is_interactive and console.file.isatty()
        self._doing, self._running = "Reading the playbook", RunningTasks()
        self.spinner = console.status(self)
        self._play: Play | None = None
        # Each host has the task that it failed last, and why.
        self._failures: dict[str, tuple[str, str]] = {}
        self._other_output: list[str] = []
        self.changes: dict[str, int] = {}
        self.facts: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self.ran_on_hosts = False

    def __rich__(self) -> Text:
        """Return the spinner's text. Rich asks for it at every frame, so the time in it runs."""
        slow = (f" ({task.waiting()})" for task in self._running.tasks() if task.seconds >= QUIET_SECONDS)
        return Text(self._doing + next(slow, ""))

    def hear(self, event: Event) -> None:
        kind, data = event.get("event"), event.get("event_data", {})
        if kind in ENDINGS:
            self._running.end(data["host"])
        if kind == "runner_on_start":
            self._running.start(data["host"], data["task_uuid"], data["task"])
        elif kind == "playbook_on_play_start":
            self.end_play()
            self._play = Play(data["play"])
        elif kind in ("playbook_on_task_start", "playbook_on_handler_task_start") and self._play:
            self._doing = f"{self._play.name}: {data['task']}"
        elif kind == "runner_on_ok":
            self._succeeded(data)
        elif kind in ("runner_on_failed", "runner_on_unreachable") and not data.get("ignore_errors"):
            self._failures[data["host"]] = (data["task"], explain(data["res"], kind == "runner_on_unreachable"))
        elif kind == "playbook_on_stats":
            self.changes = data["changed"]
            # The others were rescued, or their being unreachable was expected.
            failed = {*data["failures"], *data["dark"]}
            self._failures = {host: failure for host, failure in self._failures.items() if host in failed}
        elif kind == "verbose" and text_of(event).startswith(PREFIX):
            if not self.animated:
                self._console.print(text_of(event), markup=False)
        elif kind in ("verbose", "error"):
            self._other_output.append(text_of(event))

    def _succeeded(self, data: Event) -> None:
        result, self.ran_on_hosts = data["res"], True
        if self._play:
            self._play.results += 1
            if result.get("changed"):
                self._play.changes[data["task"]].append(data["host"])
        self.facts[data["host"]].update(result.get("ansible_facts", {}))
        if data["task_action"].endswith("debug") and "msg" in result:
            print(result["msg"], flush=True)

    def end_play(self, failed: bool = False) -> None:
        if (play := self._play) and (failed or play.changes or (play.results and not self._hides_unchanged)):
            mark = "[red]failed[/]" if failed else "[green]done[/]  "
            changes = f", {sum(map(len, play.changes.values()))} changed" if play.changes else ""
            self._console.print(f"{mark} {escape(play.name)} [dim]({time.monotonic() - play.began:.0f} s{changes})[/]")
            for task, hosts in play.changes.items() if self._names_changes else ():
                self._console.print(f"         {task}, on {few(set(hosts))}", markup=False)
        self._play = None
        self._running.clear()

    def failure(self) -> str:
        """Explain why the run failed. Hosts that failed alike are named together."""
        alike = defaultdict(list)
        for host, failure in self._failures.items():
            alike[failure].append(host)
        sections = [f'"{task}" failed on {few(hosts)}:\n{_indented(why)}' for (task, why), hosts in alike.items()]
        return "\n".join(sections) or "Ansible stopped:\n" + _indented(_last_lines("\n".join(self._other_output)))


def text_of(event: Event) -> str:
    return COLOURS.sub("", event.get("stdout", "")).replace("\r", "")


def explain(result: Mapping[str, Any], unreachable: bool = False) -> str:
    if "censored" in result:
        return "The task handles secrets, so its output is hidden."
    if failed_items := [item for item in result.get("results", []) if isinstance(item, dict) and item.get("failed")]:
        return explain(failed_items[0])
    message = str(result.get("msg", "")).strip()
    output = str(result.get("stderr") or result.get("module_stderr") or result.get("stdout") or "").strip()
    if unreachable:
        return f"{message}\nCheck that `ssh` reaches it without asking anything, as the inventory's ansible_user."
    if output and "non-zero return code" in message:
        message = ""
    return "\n".join(filter(None, [message, _last_lines(output)]))


def _last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-SHOWN_LINES:])


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())
