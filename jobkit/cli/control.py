"""The commands that change or await jobs: halt, resume and wait."""

import shlex
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from jobkit.cli import pipelines
from jobkit.cli.batch import Batch
from jobkit.cli.common import Format, Output, Wait, connect, pairs, say, seconds_in, tell
from jobkit.cli.selection import Everything, Names, NewerThan, OlderThan, Phases, Selection
from jobkit.errors import InvalidJob, TimedOut, Unavailable
from jobkit.model.job import Job
from jobkit.model.status import Phase

OUTCOME_UNKNOWN = 3


def halt(
    context: typer.Context,
    names: Names = None,
    grace: Annotated[str | None, Option(metavar="TIME", help="Change the job's time to save, such as 5m.")] = None,
    wait: Wait = True,
    phases: Phases = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    everything: Everything = False,
    output: Output = Format.TEXT,
) -> None:
    """Let jobs save, then free their hardware. Their checkpoints and logs stay."""
    seconds, client = seconds_in("--grace", grace), connect(context)
    selection = Selection(names, phases, older_than, newer_than, everything)
    with Batch(client, selection, output, lambda job: not job.is_at_rest) as batch:
        batch.stop(client.halt, client.pipelines.halt, seconds, wait=wait)


def _can_resume(job: Job) -> bool:
    phases = job.status.array.counts if job.status.array and not job.finished else [job.phase]
    return (job.spec.suspend and not job.finished) or Phase.HALTED in phases or Phase.FAILED in phases


def resume(
    context: typer.Context,
    names: Names = None,
    memory: Annotated[str | None, Option(help="For each task, such as 16Gi.")] = None,
    cpus: Annotated[str | None, Option(help="For each task, such as 4 or 0.5.")] = None,
    gpus: Annotated[int | None, Option(help="For each task.")] = None,
    replicas: Annotated[int | None, Option(help="How many tasks.")] = None,
    time_limit: Annotated[str | None, Option(metavar="TIME", help="The most time on hardware, such as 12h.")] = None,
    code: Annotated[Path | None, Option(metavar="DIR", help="Mended code, with its requirements.")] = None,
    no_requirements: Annotated[bool, Option("--no-requirements", help="Install none of that code's.")] = False,
    hf: Annotated[
        list[str] | None, Option(metavar="NAME[@REVISION]", help="One more Hugging Face model. Repeatable.")
    ] = None,
    env: Annotated[
        list[str] | None, Option("--env", "-e", metavar="NAME=VALUE", help="A variable. Repeatable.")
    ] = None,
    phases: Phases = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    everything: Everything = False,
    output: Output = Format.TEXT,
) -> None:
    """Put halted or failed jobs back in the queue, changed if you like. Each goes on from its checkpoint."""
    from jobkit import formats

    if names and context.obj.command:
        raise InvalidJob(
            f"A resume cannot change the command, so nothing was resumed. For a new job with that command: "
            f"jobkit submit --from {names[0]} -- {shlex.join(context.obj.command)}"
        )
    names = names or context.obj.command
    wanted: dict[str, Any] = {"memory": memory, "cpus": cpus, "gpus": gpus, "replicas": replicas, "code": code}
    wanted |= {"time_limit": time_limit, "hf": hf or None, "env": pairs("env", env)}
    wanted["requirements"] = "false" if no_requirements else None
    client = connect(context)

    def with_changes(name: str) -> Job:
        found = pipelines.either(client, name.partition(".")[0], client.get, client.pipelines.steps)
        if isinstance(found, list):
            raise InvalidJob(f"{name} is a pipeline. Change one of its steps, such as {found[0].name}, then resume it.")
        changes = formats.changed(found, **wanted)
        tell(changes.remarks)
        return client.resume(name, changes)

    with Batch(client, Selection(names, phases, older_than, newer_than, everything), output, _can_resume) as batch:
        if all(value is None for value in wanted.values()):
            batch.report_each(lambda name: pipelines.either(client, name, client.resume, client.pipelines.resume))
        else:
            batch.report_each(with_changes)


def wait(
    context: typer.Context,
    names: Names = None,
    until: Annotated[Phase, Option("--for", case_sensitive=False, help="The phase to wait for.")] = Phase.SUCCEEDED,
    timeout: Annotated[str | None, Option(metavar="TIME", help="Give up after this long.")] = None,
    phases: Phases = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    everything: Everything = False,
    output: Output = Format.TEXT,
) -> None:
    """Wait for jobs to finish. Exits 0 only if all succeeded, or reached the phase given.

    Exits 3 if the outcome is not known: the time ran out, or the cluster cannot be reached.
    """
    seconds, client, began = seconds_in("--timeout", timeout), connect(context), time.monotonic()

    def wait_for(name: str) -> Job | list[Job]:
        left = None if seconds is None else max(0, seconds - int(time.monotonic() - began))
        return pipelines.either(client, name, client.wait, client.pipelines.wait, until, left)

    try:
        with Batch(client, Selection(names, phases, older_than, newer_than, everything), output) as batch:
            reached = batch.report_each(wait_for)
    except (TimedOut, Unavailable) as error:
        say(f"error: {error}")
        raise typer.Exit(OUTCOME_UNKNOWN) from error
    if set(reached) - {until}:
        raise typer.Exit(1)
