"""Groups the stacks of a job's processes."""

import re
from collections import defaultdict

from jobkit.model import Json

MOST_NAMES = 8


def silent(tasks: list[Json]) -> list[str]:
    """Say why each task that has given no stack has not."""
    return [
        f"{it['name']}: {it.get('error', 'It runs no Python.')}" for it in tasks if "error" in it or not it["processes"]
    ]


def grouped(tasks: list[Json], all_threads: bool) -> list[tuple[str, tuple[str, ...]]]:
    """Return each different stack, with a title that says whose it is. The rarest come first."""
    alike: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for task in tasks:
        for process in task["processes"]:
            rank = "" if process["rank"] is None else f"rank {process['rank']}, "
            alike[_lines(process, all_threads)].append(f"{task['name']} ({rank}pid {process['pid']})")
    groups = []
    for lines, whose in sorted(alike.items(), key=lambda group: len(group[1])):
        more = f" and {len(whose) - MOST_NAMES} more" * (len(whose) > MOST_NAMES)
        groups.append((f"{len(whose)} process{'es' * (len(whose) > 1)}: {', '.join(whose[:MOST_NAMES])}{more}", lines))
    return groups


def _lines(process: Json, all_threads: bool) -> tuple[str, ...]:
    lines = [f"Its stack cannot be read: {process['error']}"] if "error" in process else []
    for place, thread in enumerate(process["threads"][: None if all_threads else 1]):
        lines += [f"Thread {thread['name']}".strip() + ":"] * bool(place) + [
            "  " * bool(place) + it for it in thread["frames"]
        ]
    # A function's or a file's name must not steer the terminal.
    return tuple(re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", line) for line in lines)
