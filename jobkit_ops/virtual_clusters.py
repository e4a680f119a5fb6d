"""Turns the inventory's settings into the layout that the scheduler reads."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from jobkit.errors import JobkitError
from jobkit.model.elastic import is_elastic_node
from jobkit.model.layout import Machine
from jobkit.model.spec import DEFAULT_VC
from jobkit.text import read_text
from jobkit_formats import documents
from jobkit_ops import cells
from jobkit_ops.cells.report import InvalidConfig
from jobkit_ops.cells.short_form import VARIABLE

# A ConfigMap holds 1 MiB.
MAX_LAYOUT_BYTES = 900_000


def plan(settings: dict[str, Any], node_list: str | None) -> dict[str, Any]:
    """Return the layout for the output of `kubectl get nodes -o json`. Without that, only check the settings."""
    try:
        checked = _check(settings, None if node_list is None else machines(node_list))
    except InvalidConfig as error:
        return {"problems": str(error).splitlines(), "warnings": [], "names": [], "layout": ""}
    layout = json.dumps(checked.layout.to_json(), separators=(",", ":")) if checked.layout else ""
    too_large = ["There are too many cells to store. Grant larger ones, such as nodes."]
    problems = too_large if len(layout) > MAX_LAYOUT_BYTES else []
    return {"problems": problems, "warnings": checked.warnings, "names": checked.virtual_clusters, "layout": layout}


def machines(node_list: str) -> list[Machine]:
    """Return the nodes that do not belong to AdaptDL, oldest first."""
    nodes = json.loads(node_list)["items"]
    nodes.sort(key=lambda node: (node["metadata"]["creationTimestamp"], node["metadata"]["name"]))
    return [Machine.from_resource(node) for node in nodes if not is_elastic_node(node)]


def _check(settings: dict[str, Any], found: list[Machine] | None) -> cells.Checked:
    folder, shares, file = Path(settings["inventory_dir"]), settings["shares"], settings["file"]
    if shares and file:
        raise InvalidConfig(f"Both {VARIABLE} and scheduler_cells_file are set. Keep one.")
    if file:
        return cells.check_file(folder / Path(file).expanduser(), found, settings["hosts"])
    if shares:
        return cells.check_short_form(shares, found, cells.find_short_form(_mentions(folder), equal_to=shares))
    return cells.Checked([DEFAULT_VC], None, [])


def _mentions(folder: Path) -> Iterator[documents.Document]:
    """Yield the inventory's documents that may set the variable. Ansible does not say where it was set."""
    for path in sorted([*folder.glob("*.y*ml"), *folder.glob("group_vars/**/*")]):
        with suppress(JobkitError):
            if path.is_file() and VARIABLE in read_text(path):
                yield from documents.read_all(path)
