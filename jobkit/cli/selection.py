"""Chooses many jobs at once: by their names, a pattern, their phase or their age."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from jobkit.cli import display
from jobkit.cli.common import job_names, say, seconds_in
from jobkit.errors import InvalidJob, JobkitError, NotFound
from jobkit.model import PIPELINE_LABEL
from jobkit.model.job import Job
from jobkit.model.quantities import seconds
from jobkit.model.status import Phase

if TYPE_CHECKING:
    from jobkit.client import Client

Names = Annotated[
    list[str] | None,
    Argument(metavar="JOB", autocompletion=job_names, help="Names, patterns such as 'exp-*', or ARRAY.0-5,9."),
]
Phases = Annotated[
    list[Phase] | None,
    Option(
        "--phase",
        metavar="PHASE",
        case_sensitive=False,
        help=f"Only jobs in this phase: {', '.join(Phase)}. Repeatable.",
    ),
]
OlderThan = Annotated[
    str | None, Option(metavar="TIME", help="Only jobs that ended, or else were submitted, at least this long ago.")
]
NewerThan = Annotated[str | None, Option(metavar="TIME", help="Only those that did so within this time.")]
Everything = Annotated[bool, Option("--all", "-a", help="All your jobs.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask before acting on a selection.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only show what would be destroyed.")]


def is_pattern(name: str) -> bool:
    return ":" not in name and any(mark in name for mark in "*?[")


def age_of(job: Job) -> float:
    last = job.status.last_attempt  # An elastic job has no other record of its end.
    ended = job.finished and (job.status.finished_at or (last and last.ended_at))
    return time.time() - seconds(ended or job.metadata.creation_timestamp or "")


@dataclass
class Selection:
    names: list[str] | None
    phases: list[Phase] | None = None
    older_than: str | None = None
    newer_than: str | None = None
    everything: bool = False

    @property
    def is_filtered(self) -> bool:
        return bool(self.phases or self.older_than or self.newer_than)

    @property
    def is_open(self) -> bool:
        """Whether it can take in jobs that the user has not named one by one."""
        return self.everything or self.is_filtered or any(map(is_pattern, self.names or []))

    @property
    def is_single(self) -> bool:
        return not self.is_open and len(self.names or []) == 1

    def among(self, jobs: list[Job]) -> list[Job]:
        oldest, youngest = seconds_in("--newer-than", self.newer_than), seconds_in("--older-than", self.older_than)
        return [
            job
            for job in jobs
            if not self.names or any(_is_named(job, name) for name in self.names)
            if not self.phases or job.phase in self.phases
            if (youngest is None or age_of(job) >= youngest) and (oldest is None or age_of(job) < oldest)
        ]

    def resolve(self, client: "Client", applies: Callable[[Job], bool] = lambda _: True) -> list[str]:
        """Return the names to act on. Of the jobs that were not named one by one, only those that it `applies` to."""
        if not self.is_open:
            if not self.names:
                raise InvalidJob("Name a job, or choose some with a pattern, --phase, --older-than or --all.")
            return list(dict.fromkeys(self.names))
        jobs = client.jobs()
        for name in self.names or []:
            if not any(_is_named(job, name) for job in jobs):
                hint = "Name elements and files in a command of their own." if {*name} & {*".:"} else "See `jobkit ls`."
                raise NotFound(f"No job's name matches {name!r}. {hint}")
        if not (chosen := [job.name for job in self.among(jobs) if applies(job)]):
            say("There is no such job to act on.")
        return chosen

    def confirm(self, verb: str, rows: Sequence[Sequence[object]], yes: bool, dry_run: bool) -> bool:
        """Show what is about to be destroyed, and return whether to go on."""
        preview = display.table([("NAME", "PHASE", "WHAT IS LOST"), *rows])
        if dry_run:
            print(preview)
            return False
        say(preview)
        if self.is_open and not yes:
            ask(f"{verb} these {len(rows)} job(s)")
        return True


def ask(action: str) -> None:
    """Return only if the user, at a terminal, agrees."""
    if not sys.stdin.isatty():
        raise JobkitError(f"Nothing was done. To {action}, add --yes.")
    if not typer.confirm(f"{action[0].upper()}{action[1:]}?", err=True):
        raise JobkitError("Nothing was done.")


def _is_named(job: Job, pattern: str) -> bool:
    return any(fnmatchcase(name, pattern) for name in (job.name, job.labels.get(PIPELINE_LABEL)) if name)
