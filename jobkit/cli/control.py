"""The commands that change or await a job: halt, resume, wait, kill and rm."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from jobkit.cli import display, pipelines
from jobkit.cli.common import Format, JobName, JobNames, Output, Wait, connect, pairs, print_data, say, seconds_in, tell
from jobkit.cli.files import delete_files, volume_path
from jobkit.errors import InvalidJob, JobkitError, TimedOut, Unavailable
from jobkit.model.job import Job
from jobkit.model.status import Phase

OUTCOME_UNKNOWN = 3


def _report(job: Job | list[Job], output: Format) -> Phase:
    if isinstance(job, list):
        return pipelines.report(job, output)
    if output != Format.TEXT:
        print_data(job.resource, output)
    else:
        print(display.headline(job) if job.up_to_date else f"The request for {job.name} is recorded.", flush=True)
    details = [display.checkpoint(job), *display.warnings(job)] if job.phase == Phase.HALTED else []
    for detail in filter(None, [*details, display.last_lines(job)]):
        say(detail)
    return job.phase


def halt(
    context: typer.Context,
    job: JobName,
    grace: Annotated[str | None, Option(metavar="TIME", help="Change the job's time to save, such as 5m.")] = None,
    wait: Wait = True,
    output: Output = Format.TEXT,
) -> None:
    """Let a job save, then free its hardware. Its checkpoints and logs stay."""
    seconds, client = seconds_in("--grace", grace), connect(context)
    _report(pipelines.either(client, job, client.halt, client.pipelines.halt, seconds, wait), output)


def resume(
    context: typer.Context,
    job: JobName,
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
    output: Output = Format.TEXT,
) -> None:
    """Put a halted or failed job back in the queue, changed if you like. It goes on from its checkpoint."""
    from jobkit import formats

    wanted: dict[str, Any] = {"memory": memory, "cpus": cpus, "gpus": gpus, "replicas": replicas, "code": code}
    wanted |= {"time_limit": time_limit, "hf": hf or None, "env": pairs("env", env)}
    wanted["requirements"] = "false" if no_requirements else None
    client = connect(context)
    if all(value is None for value in wanted.values()):
        _report(pipelines.either(client, job, client.resume, client.pipelines.resume), output)
        return
    found = pipelines.either(client, job, client.get, client.pipelines.steps)
    if isinstance(found, list):
        raise InvalidJob(f"{job} is a pipeline. Change one of its steps, such as {found[0].name}, then resume {job}.")
    changes = formats.changed(found, **wanted)
    tell(changes.remarks)
    _report(client.resume(job, changes), output)


def wait(
    context: typer.Context,
    job: JobName,
    until: Annotated[Phase, Option("--for", case_sensitive=False, help="The phase to wait for.")] = Phase.SUCCEEDED,
    timeout: Annotated[str | None, Option(metavar="TIME", help="Give up after this long.")] = None,
    output: Output = Format.TEXT,
) -> None:
    """Wait for a job to finish. Exits 0 only if it succeeded, or reached the phase given.

    Exits 3 if the outcome is not known: the time ran out, or the cluster cannot be reached.
    """
    seconds, client = seconds_in("--timeout", timeout), connect(context)
    try:
        found = pipelines.either(client, job, client.wait, client.pipelines.wait, until, seconds)
    except (TimedOut, Unavailable) as error:
        say(f"error: {error}")
        raise typer.Exit(OUTCOME_UNKNOWN) from error
    if _report(found, output) != until:
        raise typer.Exit(1)


def kill(context: typer.Context, job: JobName, wait: Wait = True, output: Output = Format.TEXT) -> None:
    """End a job for good, with no time to save. Its files stay."""
    client = connect(context)
    _report(pipelines.either(client, job, client.kill, client.pipelines.kill, wait), output)


def rm(
    context: typer.Context,
    names: JobNames,
    force: Annotated[
        bool, Option("--force", "-f", help="Kill a running job, or delete files that a job needs.")
    ] = False,
    purge: Annotated[bool, Option("--purge", help="Delete its checkpoints, logs and output too.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Remove jobs. With JOB:PATH or :PATH, delete files from your volume."""
    client, removed, failures = connect(context), [], []
    for name in names:
        try:
            kept = None
            if (path := volume_path(client, name)) is not None:
                delete_files(client, name, path, force)
            elif job := pipelines.either(client, name, client.remove, client.pipelines.remove, force, purge):
                kept = f":{job.folder}" if job.status.attempt and not purge else None
        except JobkitError as error:
            failures.append(str(error))
            continue
        removed.append({"name": name, "keptFiles": kept})
        if output == Format.TEXT:
            print(f"Removed {name}." + (f" Its files stay at {kept}" if kept else ""))
    if output != Format.TEXT:
        print_data(removed, output)
    if failures:
        raise JobkitError("\n".join(failures))
