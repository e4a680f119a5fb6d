"""The commands that look at jobs: status, logs and exec."""

import json
import sys
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Argument, Option

from jobkit.cli import arrays, display, pipelines
from jobkit.cli.common import Format, JobName, Output, connect, print_data, say
from jobkit.cli.screen import Screen
from jobkit.errors import InvalidJob
from jobkit.model.array import Elements, split_name
from jobkit.model.status import Phase


def status(
    context: typer.Context,
    job: JobName,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="For an array, show each element's last value of this.")
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Show a job's tasks, an array's elements or a pipeline's steps, and why it waits or failed."""
    client = connect(context)
    if (parts := split_name(job)) and (len(parts[1]) > 1 or metric):
        return arrays.show(client, client.elements(job), False, metric, output)
    found = pipelines.either(client, job, client.get, client.pipelines.steps)
    if isinstance(found, list):
        pipelines.report(found, output)
        return None
    if found.spec.array:
        return arrays.show(client, Elements.of(found), True, metric, output)
    if metric:
        raise InvalidJob(f"--metric is for an array, and {job} is none. See `jobkit logs {job}`.")
    if output != Format.TEXT:
        return print_data(found.resource, output)
    notices = client.start_notices(found) if found.phase == Phase.STARTING else {}
    return print(display.job_status(found, notices, client.gpu_warning(found)))


def logs(
    context: typer.Context,
    job: JobName,
    follow: Annotated[
        bool | None, Option("--follow/--no-follow", "-f", help="Until it halts or ends. [default: on a terminal]")
    ] = None,
    task: Annotated[str | None, Option(help="One role or task, such as worker-0.")] = None,
    attempt: Annotated[int | None, Option(min=1, help="One attempt. [default: all]")] = None,
    tail: Annotated[int | None, Option(min=0, help="Only this many last lines of each log.")] = None,
    output: Output = Format.TEXT,
) -> None:
    """Print every task's output, from every attempt."""
    from jobkit_transfer.logs import Redraw

    client, following = connect(context), sys.stdout.isatty() if follow is None else follow
    found = None if split_name(job) else pipelines.either(client, job, client.get, client.pipelines.steps)
    if isinstance(found, list) and (task or attempt):
        raise InvalidJob(f"--task and --attempt are for one step. Name its job, such as {found[0].name}.")
    live, screen = following and output == Format.TEXT and sys.stdout.isatty(), Screen()
    for name in [step.name for step in found] if isinstance(found, list) else [job]:
        # The key is an element's index, or is empty.
        attempts: dict[str, int] = {}
        prefix = "" if name == job else f"{name.removeprefix(f'{job}-')}/"
        for line in client.logs(name, task, attempt, tail, following, redraws=live):
            if output != Format.TEXT:
                fields = asdict(line) | {"task": prefix + line.task}
                if output == Format.YAML:
                    print_data([fields], output)
                else:
                    print(json.dumps(fields))
                sys.stdout.flush()
                continue
            if line.attempt != attempts.get(element := line.task.rpartition("/")[0], 1):
                attempts[element] = line.attempt
                screen.keep_bars()
                say(f"--- {f'element {element}, ' if element else ''}attempt {line.attempt} ---")
            screen.show(f"[{prefix}{line.task}]", line.text, isinstance(line, Redraw))


def execute(
    context: typer.Context,
    job: JobName,
    words: Annotated[list[str] | None, Argument(metavar="-- COMMAND", help="[default: a shell]")] = None,
    task: Annotated[str | None, Option(help="Such as worker-1. [default: the first]")] = None,
) -> None:
    """Run a command in a running task, and exit with its code."""
    if words and context.obj.command:
        raise InvalidJob(f"{words[0]!r} stands before --. Name a task with --task, and put the command after --.")
    shell = ["sh", "-c", "command -v bash >/dev/null && exec bash || exec sh"]
    raise typer.Exit(connect(context).execute(job, context.obj.command or words or shell, task))
