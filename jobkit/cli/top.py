"""Draws `jobkit top`. Each GPU is a letter that stands for its job, in the colour of its virtual cluster."""

import string
import time
from collections import defaultdict
from itertools import cycle

from rich import box
from rich.columns import Columns
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from jobkit.cli import display
from jobkit.model import Json
from jobkit.model.quantities import seconds
from jobkit.model.status import HUNG, IDLE_GPUS

COLOURS = ("cyan", "green", "yellow", "magenta", "blue", "red", "orange3", "turquoise2", "orchid", "chartreuse3")
LEGEND = "A in its own cells   a borrowed   # another pod's   · idle   ! sick   x node out of use"
MARKS = {HUNG: "hung", IDLE_GPUS: "idle"}


def _table(title: str, *columns: str) -> Table:
    return Table(*columns, title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, show_edge=False)


class Top:
    def __init__(self, overview: Json, names: dict[str, str], most_rows: int | None = None) -> None:
        self._overview, self._names, self._most_rows = overview, names, most_rows
        self._colours = dict(zip(overview["layout"]["virtualClusters"], cycle(COLOURS), strict=False))
        self._nodes = sorted(overview["nodes"] + overview.get("elasticNodes", []), key=lambda node: node["name"])
        # The user's own jobs come first.
        jobs = sorted(overview["jobs"], key=lambda job: (job["id"] not in names, job["vc"], job["user"], job["id"]))
        self._jobs = list(zip(jobs, cycle(string.ascii_uppercase.replace("X", "")), strict=False))

    def __rich__(self) -> RenderableType:
        faults = [
            Text(f"{node['name']}: {fault}", "red") for node in self._nodes for fault in node.get("faults", [])[:1]
        ]
        tables = self._shares(), "", self._running(), "", self._queue()
        return Group(self._map(), Text(LEGEND, "dim"), *faults[: self._most_rows], "", *tables)

    def _mark(self, job: Json, letter: str) -> Text:
        colour = self._colours.get(job["vc"], "white")
        return Text(letter.lower(), colour) if job["borrowing"] else Text(letter, f"bold reverse {colour}")

    def _vc(self, name: str) -> Text:
        return Text(name, self._colours.get(name, "white"))

    def _name(self, job: Json) -> Text:
        return Text(self._names[job["id"]]) if job["id"] in self._names else Text(job["id"], "dim")

    def _map(self) -> RenderableType:
        taken: defaultdict[str, list[Text]] = defaultdict(list)
        for job, letter in self._jobs:
            for node, gpus in job["gpus"].items():
                taken[node] += [self._mark(job, letter)] * gpus
        nodes = [node for node in self._nodes if node["gpus"]]
        width, tiles = max((len(node["name"]) for node in nodes), default=0), []
        for node in nodes:
            marks = taken[node["name"]] + [Text("#")] * node["foreign"]
            marks += [Text("!", "bold red")] * min(node.get("sickGpus", 0), node["gpus"] - len(marks))
            marks += [Text("·", "dim") if node["usable"] else Text("x", "red")] * (node["gpus"] - len(marks))
            tiles.append(Text.assemble((node["name"].ljust(width), "" if node["usable"] else "red"), " ", *marks))
        return Columns(tiles, padding=(0, 3), column_first=True) if tiles else Text("No node has GPUs.")

    def _shares(self) -> Table:
        table = _table("Virtual clusters", "VC", "SKU", "GRANTED", "USED", "BORROWED", "QUEUED")
        for share in self._overview["virtualClusters"]:
            counts = (str(share[state]) for state in ("granted", "used", "borrowed", "queued"))
            table.add_row(self._vc(share["name"]), Text(share["sku"] or "-"), *counts)
        return table

    def _running(self) -> Table:
        table = _table(f"Running: {len(self._jobs)}", "", "JOB", "USER", "VC", "PRIORITY", "GPUS", "USE", "NODES", "")
        for job, letter in self._jobs[: self._most_rows]:
            nodes = ", ".join(job["gpus"]) if len(job["gpus"]) <= 3 else f"{len(job['gpus'])} nodes"
            state = "halting" if job["leaving"] else MARKS.get(job.get("mark", ""), "borrowing" * job["borrowing"])
            sizes = str(job["priority"]), str(sum(job["gpus"].values())), display.percent(job.get("usePercent"))
            table.add_row(
                self._mark(job, letter), self._name(job), job["user"], self._vc(job["vc"]), *sizes, nodes, state
            )
        return table

    def _queue(self) -> Table:
        title = f"Waiting: {self._overview['waiting']}"
        table = _table(title, "#", "JOB", "USER", "VC", "PRIORITY", "GPUS", "REASON", "START")
        for job in self._overview["queue"][: self._most_rows]:
            start = (
                f"in {display.span(seconds(job['estimatedStart']) - time.time())}" if "estimatedStart" in job else ""
            )
            whose = str(job.get("position", "-")), self._name(job), job["user"], self._vc(job["vc"])
            table.add_row(*whose, str(job["priority"]), str(job["gpus"]), job["reason"], start)
        return table
