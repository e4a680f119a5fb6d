"""The commands that show what a job's tasks are doing: stats and stacks."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Annotated

import typer
from typer import Option

from jobkit.cli import display
from jobkit.cli.common import Format, JobName, Output, connect, print_data, say
from jobkit.cli.stacks import grouped, silent
from jobkit.errors import JobkitError
from jobkit.model import Json

BARS, WIDTH = "▁▂▃▄▅▆▇█", 60
# Each plot has its key, how a value is shown, how tasks are combined, and the least value of a full bar.
PLOTS: dict[str, tuple[str, Callable[[float], str], Callable[[Sequence[float]], float], float]] = {
    "GPU use": ("gpuPercent", display.percent, fmean, 100),
    "GPU memory": ("gpuMemoryBytes", lambda value: display.size(int(value)), max, 1),
    "GPU power": ("gpuWatts", "{:.0f}W".format, fmean, 1),
    "CPU cores": ("cpuCores", "{:.2f}".format, fmean, 1),
    "Memory": ("memoryBytes", lambda value: display.size(int(value)), max, 1),
}
Task = Annotated[str | None, Option(help="One role or task, such as worker-0.")]


def stats(context: typer.Context, job: JobName, task: Task = None, output: Output = Format.TEXT) -> None:
    """Show what a job's tasks use now, and what they have used."""
    found = connect(context).stats(job, task)
    if output != Format.TEXT:
        return print_data(found, output)
    points = [point for each in found["history"] for point in each["points"]]
    if not found["tasks"] and not points:
        raise JobkitError(f"{job} is not running, and nothing has been recorded of it. See `jobkit status {job}`.")
    sections = [_now(found["tasks"]) if found["tasks"] else None, _plots(points) if points else None]
    return print("\n\n".join(filter(None, sections)))


def _now(tasks: list[Json]) -> str:
    rows: list[Sequence[object]] = [("TASK", "NODE", "CPU", "MEMORY", "GPU", "USE", "GPU-MEMORY", "POWER", "TEMP")]
    for task in tasks:
        own = (task["name"], task["node"], "-", "-")
        if "error" in task:
            say(f"warning: {task['name']}: {task['error']}")
        else:
            own = (*own[:2], f"{task['cpuCores']:.2f}", display.size(task["memoryBytes"]))
        for place, cells in enumerate(list(map(_gpu, task["gpus"])) or [("-",) * 5]):
            rows.append((*(own if not place else ("",) * 4), *cells))
    return display.table(rows)


def _gpu(gpu: Json) -> tuple[str, ...]:
    memory = (
        "-"
        if gpu["memoryBytes"] is None
        else f"{display.size(gpu['memoryBytes'])}/{display.size(gpu['memoryTotalBytes'])}"
    )
    power, heat = (
        "-" if gpu[key] is None else f"{gpu[key]:.0f}{unit}" for key, unit in (("watts", "W"), ("celsius", "C"))
    )
    return str(gpu["index"]), display.percent(gpu["usePercent"]), memory, power, heat


def _plots(points: list[Json]) -> str:
    """A column is blank where the job did not run."""
    start, end = min(it["time"] - it["seconds"] for it in points), max(it["time"] for it in points)
    step = max((end - start) / WIDTH, 1)
    rows = []
    for title, (key, shown, combine, least_top) in PLOTS.items():
        columns: defaultdict[int, list[float]] = defaultdict(list)
        for point in (known := [it for it in points if key in it]):
            first, last = (min(WIDTH - 1, int((point["time"] - ago - start) / step)) for ago in (point["seconds"], 0))
            for column in range(first, last + 1):
                columns[column].append(point[key])
        if known:
            peak, seconds = max(it[key] for it in known), sum(it["seconds"] for it in known) or 1
            levels = {column: combine(values) / max(peak, least_top) for column, values in columns.items()}
            plot = "".join(
                BARS[round(levels[it] * (len(BARS) - 1))] if it in levels else " " for it in range(max(levels) + 1)
            )
            rows.append(
                (
                    title,
                    plot,
                    f"mean {shown(sum(it[key] * it['seconds'] for it in known) / seconds)}",
                    f"peak {shown(peak)}",
                )
            )
    return f"For one task or GPU, over {display.span(end - start)}:\n{display.table(rows)}"


def stacks(
    context: typer.Context,
    job: JobName,
    task: Task = None,
    threads: Annotated[bool, Option("--threads", help="Every thread, and not only the main ones.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Show where each Python of a running job is. Equal stacks are shown once, and the rarest come first."""
    tasks = connect(context).stacks(job, task)
    if output != Format.TEXT:
        return print_data({"tasks": tasks}, output)
    for problem in silent(tasks):
        say(f"warning: {problem}")
    if all("error" in each for each in tasks):
        raise JobkitError(f"No task of {job} gave its stacks.")
    return print("\n\n".join("\n  ".join([title, *lines]) for title, lines in grouped(tasks, threads)))
