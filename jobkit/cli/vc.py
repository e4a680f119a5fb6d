"""The commands about virtual clusters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from jobkit.cli import display
from jobkit.cli.common import Format, Output, connect, print_data, say
from jobkit.errors import JobkitError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List virtual clusters, or check their config.")


@app.command()
def ls(context: typer.Context, output: Output = Format.TEXT) -> None:
    """Show the cells (GPUs, usually) that each virtual cluster is granted, uses, borrows and waits for."""
    from jobkit.client.sharing import shapes_in

    overview = connect(context).sharing.overview()
    shapes, shares = shapes_in(overview), overview["virtualClusters"]
    for share in shares:
        slots = sorted(shapes.owned(share["name"]).items(), reverse=True)
        share["shapes"] = [
            {"count": count, "gpus": int(slot.size.gpus), "size": str(slot.size), "pinnedCell": slot.pin or None}
            for slot, count in slots
            if slot.sku == share["sku"]
        ]
    if output != Format.TEXT:
        return print_data({"virtualClusters": shares}, output)
    rows: list[Sequence[object]] = [("NAME", "SKU", "GRANTED", "USED", "BORROWED", "QUEUED", "LARGEST TASKS")]
    for share in shares:
        sizes = "; ".join(
            f"{shape['count']} x ({shape['size']})" + (f" pinned as {pin}" if (pin := shape["pinnedCell"]) else "")
            for shape in share["shapes"]
        )
        counts = (share[state] for state in ("granted", "used", "borrowed", "queued"))
        rows.append((share["name"], share["sku"] or "-", *counts, sizes))
    return print(display.table(rows))


@app.command()
def check(
    context: typer.Context,
    file: Annotated[
        Path, Argument(metavar="FILE", help="A HiveD config, or an inventory file with scheduler_virtual_clusters.")
    ],
    live: Annotated[bool, Option("--live", help="Compare it with the cluster's nodes too.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Check a config, and print the leaf cells that it gives each virtual cluster. Needs no cluster."""
    from jobkit_ops import cells

    machines = None
    if live:
        from jobkit.client.sharing import machines_in

        machines = machines_in(connect(context).sharing.overview())
    checked = cells.check_file(file, machines)
    for warning in checked.warnings:
        say(f"warning: {warning}")
    if checked.layout is None:
        raise JobkitError(f"{file} is well written, but what it comes to depends on the nodes. Add --live.")
    totals = checked.layout.totals()
    if output != Format.TEXT:
        return print_data({"virtualClusters": totals}, output)
    rows = [(vc, sku, leaves) for vc, skus in totals.items() for sku, leaves in (skus or {"-": 0}).items()]
    print(display.table([("NAME", "SKU", "CELLS"), *rows]))
    return say("Cells guarantee numbers of GPUs on a node. The device plugin picks the devices.")
