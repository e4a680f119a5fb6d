"""What the commands share: options, the client, and how results and progress are shown."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from jobkit.errors import InvalidJob, JobkitError
from jobkit.progress import Advance, Progress

if TYPE_CHECKING:
    from jobkit.client import Client
    from jobkit.model.submission import Remarks


@dataclass
class Invocation:
    command: list[str] = field(default_factory=list)
    """These are the words after `--`."""
    kubeconfig: str | None = None
    namespace: str | None = None


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"


def job_names(incomplete: str) -> list[str]:
    from jobkit.client import Client

    with suppress(JobkitError):
        return [job.name for job in Client().jobs() if job.name.startswith(incomplete)]
    return []


JobName = Annotated[str, typer.Argument(metavar="JOB", autocompletion=job_names)]
JobNames = Annotated[list[str], typer.Argument(metavar="JOB", autocompletion=job_names)]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
Wait = Annotated[bool, typer.Option(help="Return only when the pods are gone.")]


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def tell(remarks: "Remarks", obstacles_too: bool = False) -> None:
    for warning in remarks.warnings:
        say(f"warning: {warning}")
    for note in remarks.notes:
        say(f"note: {note}")
    for obstacle in remarks.obstacles if obstacles_too else []:
        say(f"missing: {obstacle}")


def pairs(flag: str, settings: list[str] | None) -> dict[str, str] | None:
    for bare in (setting for setting in settings or [] if "=" not in setting):
        raise InvalidJob(f"--{flag} {bare} has no value. Write {bare}=VALUE.")
    return dict(setting.split("=", 1) for setting in settings or []) or None


def print_data(data: object, output: Format) -> None:
    if output == Format.JSON:
        print(json.dumps(data, indent=2))
        return
    import yaml

    print(yaml.safe_dump(json.loads(json.dumps(data)), sort_keys=False, allow_unicode=True), end="")


def seconds_in(flag: str, text: str | None) -> int | None:
    from jobkit_formats.units import duration

    try:
        return None if text is None else duration(text)
    except ValueError as error:
        raise InvalidJob(f"{flag}: {error}.") from error


def connect(context: typer.Context) -> "Client":
    from jobkit.client import Client

    return Client(context.obj.kubeconfig, context.obj.namespace, _ProgressOnStderr())


class _ProgressOnStderr(Progress):
    def note(self, message: str) -> None:
        say(message)

    @contextmanager
    def step(self, description: str, total_bytes: int | None = None) -> Iterator[Advance]:
        from rich import filesize

        say(description + ("" if total_bytes is None else f" ({filesize.decimal(total_bytes)})"))
        if not sys.stderr.isatty():
            yield lambda _: None
            return
        from rich import console, progress

        sizes = [progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()] if total_bytes else []
        stderr = console.Console(stderr=True)
        with progress.Progress(*sizes, progress.TimeElapsedColumn(), console=stderr, transient=True) as bar:
            task = bar.add_task("", total=total_bytes)
            yield lambda done: bar.advance(task, done)
