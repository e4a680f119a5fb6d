"""Works out where the lines and bars of a chart go. The templates draw them, as SVG that stretches to fit."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from jobkit.model import Json

WIDTH, HEIGHT, COLOURS, MAX_POINTS = 600, 100, 8, 200


class Curves(NamedTuple):
    title: str
    top: str
    summary: str
    # Each is a task's name and an SVG path.
    lines: list[tuple[str, str]]


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    kind: str
    label: str


def round_up(value: float) -> float:
    power = 10 ** math.floor(math.log10(value)) if value > 0 else 1
    return float(next(step * power for step in (1, 2, 5, 10) if step * power >= value))


def span_of(history: list[Json]) -> tuple[float, float]:
    points = [point for each in history for point in each["points"]]
    return min(it["time"] - it["seconds"] for it in points), max(it["time"] for it in points)


def curves(history: list[Json], title: str, key: str, shown: Callable[[float], str], least_top: float) -> Curves | None:
    """Each attempt is a stroke of its own, so the curve has a gap where the job did not run."""
    if not (values := [point[key] for each in history for point in each["points"] if key in point]):
        return None
    start, end = span_of(history)
    unit = 1024 ** int(math.log(max(*values, 1), 1024)) if key.endswith("Bytes") else 1
    top = round_up(max(*values, least_top) / unit) * unit
    paths: defaultdict[str, str] = defaultdict(str)
    for each in history:
        columns: defaultdict[int, list[float]] = defaultdict(list)
        for point in (it for it in each["points"] if key in it):
            for moment in (point["time"] - point["seconds"], point["time"])[bool(columns) :]:
                columns[round((moment - start) / max(end - start, 1) * MAX_POINTS)].append(point[key])
        places = (
            f"{x * WIDTH / MAX_POINTS:g},{HEIGHT * (1 - fmean(ys) / top):.1f}" for x, ys in sorted(columns.items())
        )
        paths[each["name"]] += f"M{' '.join(places)}h0" if columns else ""
    return Curves(title, shown(top), f"mean {shown(fmean(values))}, peak {shown(max(values))}", list(paths.items()))


def stacked(days: Mapping[str, Mapping[str, float]], names: list[str]) -> tuple[float, list[Bar]]:
    """Return the height of the chart's top, and a bar for each name on each day."""
    top, step, bars = round_up(max(sum(day.values()) for day in days.values())), WIDTH / len(days), []
    for place, (day, amounts) in enumerate(days.items()):
        y = float(HEIGHT)
        for number, name in enumerate(names):
            if amount := amounts.get(name):
                y -= (height := HEIGHT * amount / top)
                label = f"{day}, {name}: {amount:.1f} GPU-hours"
                bars.append(Bar((place + 0.1) * step, y, 0.8 * step, height, f"c{number % COLOURS}", label))
    return top, bars


def timeline(changes: list[tuple[float, str, str]], end: float) -> list[Bar]:
    """Each change is a time, a phase and a reason."""
    scale = WIDTH / max(end - changes[0][0], 1)
    return [
        Bar((start - changes[0][0]) * scale, 0, max(1, (until - start) * scale), 20, phase, f"{phase}: {reason}")
        for (start, phase, reason), (until, _, _) in pairwise([*changes, (end, "", "")])
    ]
