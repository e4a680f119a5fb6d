"""The commands about sharing the cluster."""

from typing import Annotated

import typer
from typer import Argument, Option

from jobkit.cli import display
from jobkit.cli.common import Format, JobName, Output, connect, print_data

app = typer.Typer()


@app.command(context_settings={"ignore_unknown_options": True})  # so that -1 is a number
def priority(
    context: typer.Context,
    job: JobName,
    value: Annotated[int, Argument(metavar="PRIORITY", min=-1, max=1000, help="0 to 1000, or -1 to borrow.")],
    preempt: Annotated[bool, Option(help="Halt jobs of lower priority if that makes room.")] = True,
    output: Output = Format.TEXT,
) -> None:
    """Change a job's priority."""
    result = connect(context).set_priority(job, value, preempt)
    if output != Format.TEXT:
        return print_data(result.resource, output)
    return print(display.headline(result))
