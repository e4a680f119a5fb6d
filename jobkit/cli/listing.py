"""The command ls."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from jobkit.cli import display
from jobkit.cli.common import Format, Output, connect, print_data, say
from jobkit.cli.files import list_files
from jobkit.cli.selection import NewerThan, OlderThan, Phases, Selection, age_of
from jobkit.errors import InvalidJob, NotFound
from jobkit.model.job import Job
from jobkit.model.reports import DAY

if TYPE_CHECKING:
    from jobkit.client import Client

# Unless asked, a finished job is listed only if it is this recent, or among the last few to finish.
RECENT_DAYS, ALWAYS_LISTED = 7, 10
REDRAW_SECONDS, PAUSE_SECONDS = 5, 0.3
CLEAR_SCREEN = "\x1b[H\x1b[2J"


def _recent(jobs: list[Job]) -> list[Job]:
    finished = sorted((job for job in jobs if job.finished), key=age_of)
    old = {job.uid for job in finished[ALWAYS_LISTED:] if age_of(job) > RECENT_DAYS * DAY}
    return [job for job in jobs if job.uid not in old]


def ls(
    context: typer.Context,
    names: Annotated[
        list[str] | None, Argument(metavar="JOB | JOB:PATH | :PATH", help="Names or patterns, or files to list.")
    ] = None,
    phases: Phases = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    everything: Annotated[bool, Option("--all", "-a", help="Also those that finished over a week ago.")] = False,
    watch: Annotated[bool, Option("--watch", "-w", help="Keep showing changes, until Ctrl-C.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """List your recent jobs, or files on your volume."""
    client, selection = connect(context), Selection(names, phases, older_than, newer_than, everything)
    if names and any(":" in name for name in names):
        if len(names) > 1 or selection.is_open or watch:
            raise InvalidJob("To list files, name one place and nothing else.")
        return list_files(client, names[0], output)
    if watch and output != Format.TEXT:
        raise InvalidJob("--watch shows text. For a stream of JSON, use `kubectl get trainingjobs --watch -o json`.")

    def shown(jobs: list[Job]) -> list[Job]:
        return selection.among(jobs) if names or selection.is_open or output != Format.TEXT else _recent(jobs)

    if watch:
        with suppress(KeyboardInterrupt):
            _watch(client, shown)
        return None
    listed = shown(jobs := client.jobs())
    if names and not listed and not selection.is_open:
        raise NotFound(f"There is no job {names[0]!r}. For files, write JOB:PATH or :PATH.")
    if output != Format.TEXT:
        return print_data({"apiVersion": "v1", "kind": "List", "items": [job.resource for job in listed]}, output)
    print(display.job_list(listed), flush=True)
    if not names and not selection.is_open and len(listed) < len(jobs):
        say(f"{len(jobs) - len(listed)} more finished over {RECENT_DAYS} days ago. See them with --all.")
    return None


def _watch(client: "Client", shown: Callable[[list[Job]], list[Job]]) -> None:
    """At a terminal the list is drawn again. Elsewhere, each job that has changed gets a line."""
    before: dict[str, object] | None = None
    for jobs in map(shown, client.follow_jobs(REDRAW_SECONDS)):
        now = {job.name: (job.uid, display.job_row(job)[:5], job.status.reason, job.status.array) for job in jobs}
        head, *rows = display.job_list(jobs).splitlines()
        if sys.stdout.isatty():
            lines = [CLEAR_SCREEN + head, *rows]
        elif before is None:
            lines = [head, *rows]
        else:
            lines = [row for row, name in zip(rows, now, strict=True) if now[name] != before.get(name)]
            lines += [f"{name}  Removed" for name in before.keys() - now.keys()]
        print("".join(f"{line}\n" for line in lines), end="", flush=True)
        before = dict(now)
        time.sleep(PAUSE_SECONDS)
