"""Reads and checks the configuration of virtual clusters: a HiveD config, or the inventory's short form."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobkit.errors import InvalidJob
from jobkit.model.layout import Layout, Machine
from jobkit_formats import documents
from jobkit_formats.documents import Document, Location, value_at
from jobkit_ops.cells import hardware, hived, short_form
from jobkit_ops.cells.report import InvalidConfig, Report


@dataclass(frozen=True)
class Checked:
    virtual_clusters: list[str]
    # This is None for the short form when the nodes are not known.
    layout: Layout | None
    warnings: list[str]


def check_file(path: Path, machines: Sequence[Machine] | None = None, coming: Collection[str] = ()) -> Checked:
    """Raise InvalidConfig with every mistake. With `machines`, the config must also fit those."""
    try:
        found = documents.read_all(path)
        config = hived.find(found)
    except InvalidJob as error:
        raise InvalidConfig(str(error)) from error
    if config:
        document, where, content = config
        report = Report(document.problem)
        result = hived.read(report, where, content)
        if machines is not None:
            hardware.compare(report, where, result, machines, coming)
            report.stop_if_wrong()
        return Checked(list(result.layout.virtual_clusters), result.layout, report.warnings)
    if place := find_short_form(found):
        return check_short_form(value_at(place[0].content, place[1]), machines, place)
    raise InvalidConfig(
        f"{path}:1: this defines no virtual clusters. Expected HiveD's physicalCluster and virtualClusters (bare, "
        "under hivedscheduler.config, or in a ConfigMap's hivedscheduler.yaml), or an inventory's "
        f"{short_form.VARIABLE}."
    )


def find_short_form(found: Iterable[Document], equal_to: Any = None) -> tuple[Document, Location] | None:
    places = ((each, where) for each in found for where in each.lines if where[-1:] == (short_form.VARIABLE,))
    return next(((each, where) for each, where in places if equal_to in (None, value_at(each.content, where))), None)


def check_short_form(
    value: Any, machines: Sequence[Machine] | None, place: tuple[Document, Location] | None = None
) -> Checked:
    report = Report(place[0].problem if place else lambda _, message: f"{short_form.VARIABLE}: {message}")
    where = place[1] if place else ()
    names, wishes = short_form.read(report, where, value)
    if amd := [machine.name for machine in machines or () if machine.amd_gpus]:
        report.warn(where, f"{hardware.NO_AMD}, so those of {', '.join(amd)} are left out.")
    layout = None if machines is None else short_form.divide(report, names, wishes, machines)
    return Checked(names, layout, report.warnings)
