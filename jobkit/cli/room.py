"""The commands about room on the user's volume: du and clean."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Option

from jobkit.cli import display
from jobkit.cli.common import Format, Output, connect, print_data, say, seconds_in
from jobkit.cli.selection import ask
from jobkit.model.volume import CHECKPOINTS, CODE, LOGS, OUTPUT

COLUMNS = (CHECKPOINTS, OUTPUT, CODE, LOGS)
MAX_ROWS = 30


def _by_size(sizes: dict[str, int]) -> list[tuple[str, str]]:
    return [(display.size(size), name) for name, size in Counter(sizes).most_common() if size]


def du(
    context: typer.Context,
    everything: Annotated[bool, Option("--all", "-a", help=f"Every job, not only the {MAX_ROWS} largest.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Show what takes the room on your volume, by job and by kind."""
    usage = connect(context).volume.usage()
    if output != Format.TEXT:
        return print_data(usage, output)
    rows: list[Sequence[object]] = [("SIZE", "JOB", "PHASE", *map(str.upper, COLUMNS))]
    for job in usage["jobs"][: None if everything else MAX_ROWS]:
        sizes = (display.size(job["kinds"].get(kind, 0)) for kind in COLUMNS)
        rows.append((display.size(job["bytes"]), job["name"] or f":{job['folder']}", job["phase"] or "removed", *sizes))
    hidden = len(usage["jobs"]) + 1 - len(rows)
    print(display.table(rows) + (f"\n… and {hidden} smaller; see --all" if hidden else ""), end="\n\n")
    print(display.table([("SIZE", "KIND"), *_by_size(usage["kinds"])]), end="\n\n")
    quota = f" of your quota of {display.size(usage['quotaBytes'])}" if usage["quotaBytes"] else ", and have no quota"
    print(f"You use {display.size(usage['bytes'])}{quota}. {display.size(usage['freeBytes'])} is free.")
    if usage["cleanableBytes"]:
        print(f"`jobkit clean` would free {display.size(usage['cleanableBytes'])}.")
    return None


def clean(
    context: typer.Context,
    older_than: Annotated[
        str, Option(metavar="TIME", help="Spare what a submit has used since. One may be under way.")
    ] = "1h",
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would be freed.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Free the uploads, environments and weights that no job names. Checkpoints, output and logs stay."""
    volume, seconds = connect(context).volume, seconds_in("--older-than", older_than) or 0
    plan = volume.clean(seconds, dry_run=True)
    total = sum(plan["kinds"].values())
    say(display.table([("WOULD FREE", "KIND"), *_by_size(plan["kinds"])]) if total else "There is nothing to free.")
    if plan["sparedBytes"]:
        spared = display.size(plan["sparedBytes"])
        say(f"{spared} stays, because a submit used it within {older_than}. To free that too, add --older-than 0.")
    if total and not dry_run:
        if not yes:
            ask(f"free {display.size(total)}")
        plan = volume.clean(seconds)
        if output == Format.TEXT:
            print(f"Freed {display.size(sum(plan['kinds'].values()))}.")
    if output != Format.TEXT:
        print_data(plan | {"dryRun": dry_run}, output)
