"""The commands about sharing the cluster."""

import sys
import time
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import typer
from typer import Argument, Option

from jobkit.cli import display, vc
from jobkit.cli.common import Format, JobName, Output, connect, print_data, say
from jobkit.errors import Unavailable
from jobkit.model import Json

REFRESH_SECONDS = 1
app = typer.Typer()
app.add_typer(vc.app, name="vc")


@app.command(context_settings={"ignore_unknown_options": True})  # This lets -1 be a number.
def priority(
    context: typer.Context,
    job: JobName,
    value: Annotated[int, Argument(metavar="PRIORITY", min=-1, max=1000, help="0 to 1000, or -1 to borrow.")],
    preempt: Annotated[
        bool | None, Option(help="Halt jobs of lower priority if that makes room. [default: as before]")
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Change a job's priority."""
    result = connect(context).set_priority(job, value, preempt)
    if output != Format.TEXT:
        return print_data(result.resource, output)
    say(f"{result.name} now has priority {value}.")
    return print(display.headline(result))


@app.command()
def top(
    context: typer.Context,
    once: Annotated[bool, Option("--once", help="Print it and stop. [default: off a terminal]")] = False,
) -> None:
    """Show who has which GPUs, how busy they are, and who waits. Ctrl-C leaves."""
    from rich.console import Console
    from rich.live import Live

    from jobkit.cli.top import Top

    sharing, console = connect(context).sharing, Console()
    overview, names = sharing.overview(), sharing.job_names()
    if once or not sys.stdout.isatty():
        return Console(width=max(console.width, 120) if not console.is_terminal else None).print(Top(overview, names))
    known = {job["id"] for job in overview["jobs"] + overview["queue"]}
    with suppress(KeyboardInterrupt), Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            live.update(Top(overview, names, most_rows=max(3, console.height // 4)), refresh=True)
            time.sleep(REFRESH_SECONDS)
            try:
                overview = sharing.overview()
                if not (shown := {job["id"] for job in overview["jobs"] + overview["queue"]}) <= known:
                    names, known = sharing.job_names(), shown
            except Unavailable as error:
                live.update(str(error), refresh=True)
                time.sleep(REFRESH_SECONDS)


@app.command()
def usage(
    context: typer.Context,
    since: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="From this day (UTC) on.")
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Show GPU-hours and how much of them the GPUs worked, those of removed jobs included."""
    report = connect(context).sharing.report(since.date() if since else None)
    rows, sums = report["usage"], report["virtualClusters"]
    if output != Format.TEXT:
        return print_data(report, output)
    heads = "GPU-HOURS", "OF THEM BORROWED", "GPU USE"
    print(display.table([("USER", "VC", *heads), *((it["user"], it["virtualCluster"], *_cells(it)) for it in rows)]))
    if len(rows) > len(sums):
        print("\n" + display.table([("VC", *heads), *((it["virtualCluster"], *_cells(it)) for it in sums)]))
    return None


def _cells(row: Json) -> tuple[str, str, str]:
    return f"{row['gpuHours']:.2f}", f"{row['borrowedGpuHours']:.2f}", display.percent(row["gpuUsePercent"])
