"""The commands that change or await a job: halt, resume, wait, kill and rm."""

from typing import Annotated

import typer
from typer import Option

from jobkit.cli import display
from jobkit.cli.common import Format, JobName, JobNames, Output, Wait, connect, print_data, say, seconds_in
from jobkit.errors import JobkitError
from jobkit.model.job import Job, Phase


def _report(job: Job, output: Format, *details: str | None) -> None:
    if output != Format.TEXT:
        print_data(job.resource, output)
    else:
        print(display.headline(job) if job.up_to_date else f"The request for {job.name} is recorded.", flush=True)
    for detail in filter(None, details):
        say(detail)


def halt(
    context: typer.Context,
    job: JobName,
    grace: Annotated[str | None, Option(metavar="TIME", help="Change the job's time to save, such as 5m.")] = None,
    wait: Wait = True,
    output: Output = Format.TEXT,
) -> None:
    """Let a job save, then free its hardware. Its checkpoints and logs stay."""
    seconds = seconds_in("--grace", grace)
    result = connect(context).halt(job, seconds, wait)
    details = [display.checkpoint(result), *display.warnings(result)] if result.phase == Phase.HALTED else []
    _report(result, output, *details)


def resume(context: typer.Context, job: JobName, output: Output = Format.TEXT) -> None:
    """Put a halted or failed job back in the queue. It goes on from its checkpoint."""
    _report(connect(context).resume(job), output)


def wait(
    context: typer.Context,
    job: JobName,
    until: Annotated[Phase, Option("--for", case_sensitive=False, help="The phase to wait for.")] = Phase.SUCCEEDED,
    timeout: Annotated[str | None, Option(metavar="TIME", help="Give up after this long.")] = None,
    output: Output = Format.TEXT,
) -> None:
    """Wait for a job to finish. Exits 0 only if it succeeded, or reached the phase given."""
    seconds = seconds_in("--timeout", timeout)
    result = connect(context).wait(job, until, seconds)
    _report(result, output, display.last_lines(result))
    if result.phase != until:
        raise typer.Exit(1)


def kill(context: typer.Context, job: JobName, wait: Wait = True, output: Output = Format.TEXT) -> None:
    """End a job for good, with no time to save. Its files stay."""
    _report(connect(context).kill(job, wait), output)


def rm(
    context: typer.Context,
    names: JobNames,
    force: Annotated[bool, Option("--force", "-f", help="Kill it first if it is running.")] = False,
    purge: Annotated[bool, Option("--purge", help="Delete its checkpoints, logs and output too.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Remove jobs. With JOB:PATH or :PATH, delete files from your volume."""
    from jobkit.cli.files import volume_path

    client, removed, failures = connect(context), [], []
    for name in names:
        try:
            kept = None
            if (path := volume_path(client, name)) is not None:
                client.volume.delete(path)
            elif (job := client.remove(name, force, purge)).status.get("attempt") and not purge:
                kept = f":{job.folder}"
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
