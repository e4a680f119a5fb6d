"""Reads the skuTypes and cellTypes of a HiveD config."""

import re
from contextlib import suppress
from dataclasses import dataclass

from jobkit.model.layout import Sku
from jobkit.model.quantities import parse_quantity
from jobkit.text import closest
from jobkit_formats.documents import Location
from jobkit_formats.units import size
from jobkit_ops.cells.fields import Fields
from jobkit_ops.cells.report import choices

MAX_LEVELS = 16
LEAST_MEMORY = 1 << 20


@dataclass(frozen=True)
class CellType:
    child: str
    children: int
    is_node: bool
    where: Location


def read_skus(cluster: Fields) -> dict[str, Sku]:
    skus = {}
    for name, fields in cluster.table("skuTypes", "gpu", "cpu", "memory"):
        gpu, cpu = _number(fields, "gpu"), _number(fields, "cpu")
        if gpu != int(gpu):
            fields.report.error(fields.at("gpu"), f"gpu is {gpu:g}, but GPUs cannot be split. Give a whole number.")
        skus[name] = Sku(int(gpu), cpu, _memory(fields))
        if skus[name] == Sku(0, 0, 0):
            fields.report.error(fields.where, f"the SKU {name} has no resources. Give it gpu, or cpu and memory.")
    return skus


def _number(fields: Fields, key: str) -> float:
    text = fields.text(key) or "0"
    if re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text):
        return float(text)
    fields.report.error(fields.at(key), f"{key} is {text}. Give a number, such as 4.")
    return 1


def _memory(fields: Fields) -> int:
    text, amount = fields.text("memory"), 0
    with suppress(ValueError):
        # OpenPAI knows only the binary units.
        if (quantity := size(text))[-1] not in "kMGT":
            amount = int(parse_quantity(quantity))
    if text and amount < LEAST_MEMORY:
        fields.report.error(
            fields.at("memory"), f"memory is {text}, which OpenPAI reads as bytes. Write it like 8192Mi or 56Gi."
        )
    return amount


def read_types(cluster: Fields, skus: dict[str, Sku]) -> dict[str, CellType]:
    types = {
        name: CellType(
            fields.text("childCellType", required=True),
            fields.count("childCellNumber", least=1),
            fields.flag("isNodeLevel"),
            fields.where,
        )
        for name, fields in cluster.table("cellTypes", "childCellType", "childCellNumber", "isNodeLevel")
    }
    for name, cell_type in types.items():
        if (path := levels(types, name))[-1] in types:
            cycle = " > ".join(path[: len(set(path)) + 1])
            cluster.report.error(cell_type.where, f"{cycle} never ends in a leaf. Correct a childCellType.")
    for name, cell_type in types.items():
        if cell_type.child and cell_type.child not in types and cell_type.child not in skus:
            _check_leaf(cluster, name, types, skus)
    return types


def _check_leaf(cluster: Fields, parent: str, types: dict[str, CellType], skus: dict[str, Sku]) -> None:
    """A misspelt child would silently become a new kind of GPU."""
    leaf, where = types[parent].child, (*types[parent].where, "childCellType")
    tops = {cell.text("cellType") for cell in cluster.items("physicalCells", *CELL_KEYS)}
    used = {name for top in tops for name in levels(types, top)}
    # A type that is defined, but that nothing refers to, is probably what was meant.
    orphans = types.keys() - tops - {other.child for other in types.values()}
    meant = closest(leaf, (name for name in orphans if parent not in levels(types, name)), 0.85)
    if not skus and not meant:
        return
    fix = f"Did you mean {meant}?" if meant else choices(leaf, [*skus, *types.keys() - {parent}])
    complain = cluster.report.error if parent in used else cluster.report.warn
    complain(where, f"{leaf} is in neither cellTypes nor skuTypes. {fix}")


def levels(types: dict[str, CellType], top: str) -> list[str]:
    """Return the types from `top` down to its leaf."""
    path = [top]
    while path[-1] in types and len(path) <= MAX_LEVELS:
        path.append(types[path[-1]].child)
    return path


CELL_KEYS = ("cellType", "cellAddress", "pinnedCellId", "cellChildren")
