"""Reads a HiveD config: bare, in OpenPAI's services-configuration.yaml, or in a ConfigMap."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from jobkit.model.layout import Cell, Chain, Grant, Layout, Sku
from jobkit_formats.documents import Document, Location
from jobkit_ops.cells.fields import Fields
from jobkit_ops.cells.physical import Physical, Trees
from jobkit_ops.cells.report import InvalidConfig, Report, choices
from jobkit_ops.cells.types import read_skus, read_types

# These are HiveD's own server settings, which mean nothing here.
SERVER_KEYS = (
    "kubeApiServerAddress",
    "kubeConfigFilePath",
    "webServerAddress",
    "forcePodBindThreshold",
    "waitingPodSchedulingBlockMilliSec",
)
WRAPPERS: tuple[tuple[str, str], ...] = (("hivedscheduler", "config"), ("data", "hivedscheduler.yaml"))
COUNTS_ONLY = "cells and pins below a node guarantee a number of GPUs on one node, not particular devices."


@dataclass(frozen=True)
class Hived:
    layout: Layout
    # This says where in the file each node is named.
    nodes: dict[str, Location]


def find(documents: list[Document]) -> tuple[Document, Location, Any] | None:
    """Return the document that holds the config, the place in it, and the config itself."""
    found: list[tuple[Document, Location, Any]] = []
    for document in (document for document in documents if isinstance(document.content, dict)):
        if {"physicalCluster", "virtualClusters"} & document.content.keys():
            found.append((document, (), document.content))
        for outer, inner in WRAPPERS:
            config = wrapper.get(inner) if isinstance(wrapper := document.content.get(outer), dict) else None
            if isinstance(config, str):
                found += [(each, (), each.content) for each in document.embedded((outer, inner), config)]
            elif config:
                found.append((document, (outer, inner), config))
    if len(found) > 1:
        raise InvalidConfig(found[1][0].problem(found[1][1], "this is a second config in one file. Keep one."))
    return next(iter(found), None)


def read(report: Report, where: Location, config: Any) -> Hived:
    top = Fields(report, config, where, ("physicalCluster", "virtualClusters", *SERVER_KEYS))
    cluster = top.record("physicalCluster", "skuTypes", "cellTypes", "physicalCells")
    skus = read_skus(cluster)
    types = read_types(cluster, skus)
    report.stop_if_wrong()
    physical = Physical(cluster, types, skus)
    report.stop_if_wrong()
    virtual = _Virtual(top, physical, skus)
    report.stop_if_wrong()
    layout = virtual.layout()
    virtual.check_supply(layout)
    report.stop_if_wrong()
    return Hived(layout, physical.nodes)


class _Virtual:
    def __init__(self, top: Fields, physical: Physical, skus: dict[str, Sku]) -> None:
        self._report, self._physical = top.report, physical
        self._skus = {trees.types[-1]: skus.get(trees.types[-1], Sku()) for trees in physical.chains.values()}
        self._names: list[str] = []
        self._grants: list[tuple[Grant, Location]] = []
        self._pins: dict[str, str] = {}
        for vc, fields in top.table("virtualClusters", "virtualCells", "pinnedCells"):
            self._names.append(check_vc_name(self._report, fields.where, vc))
            for item in fields.items("virtualCells", "cellType", "cellNumber"):
                self._add_grant(vc, item)
            for item in fields.items("pinnedCells", "pinnedCellId"):
                self._add_pin(vc, item)
        if not self._names:
            self._report.error(top.at("virtualClusters"), "no job could run. Add an entry to virtualClusters.")
        for pin in physical.pins.keys() - self._pins.keys():
            self._report.warn(physical.pins[pin], f"no virtual cluster claims the pin {pin}, so it has no effect.")

    def _add_grant(self, vc: str, item: Fields) -> None:
        path, count, where = item.text("cellType", required=True), item.count("cellNumber"), item.at("cellType")
        chains = self._physical.chains
        # Type names can have dots of their own.
        chain = max((name for name in chains if f"{path}.".startswith(f"{name}.")), key=len, default=None)
        if not chain:
            full = [p for trees in chains.values() for p in _paths(trees)]
            meant = [p for p in full if p.endswith(f".{path}")]
            fix = f"Write {' or '.join(meant)}." if meant else choices(path, full)
            if path:
                self._report.error(where, f"{path} does not start with a cellType of physicalCells. {fix}")
            return
        trees, rest, depth = chains[chain], f"{path}."[len(chain) + 1 :], 0
        for level, name in enumerate(trees.types[1:], start=1):  # levels may be left out
            if rest.startswith(f"{name}."):
                rest, depth = rest[len(name) + 1 :], level
        if rest:
            self._report.error(where, f"{rest.split('.')[0]} is not a level of {chain}. {choices(path, _paths(trees))}")
        elif count:
            self._grants.append((Grant(vc, chain, depth, count), item.at("cellNumber")))
            self._check_level(trees, depth, where)

    def _check_level(self, trees: Trees, depth: int, where: Location) -> None:
        if len(trees.shapes[depth]) > 1:
            sizes = ", ".join(str(cell.leaves) for _, cell in trees.shapes[depth].values())
            self._report.error(
                where,
                f"the {trees.types[depth]} cells are not alike ({sizes} leaves), so it is unclear what one is worth. "
                "Grant nodes instead, or give each size a type of its own.",
            )
        if depth > trees.node_depth and self._skus[trees.types[-1]].gpu:
            self._report.warn(where, f"{COUNTS_ONLY} A task must fit in one such cell.")

    def _add_pin(self, vc: str, item: Fields) -> None:
        pin, where = item.text("pinnedCellId", required=True), item.at("pinnedCellId")
        if pin in self._pins:
            self._report.error(where, f"{pin} is already pinned to {self._pins[pin]}. Remove one claim.")
        elif pin in self._physical.pins:
            self._pins[pin] = vc
        elif pin:
            self._report.error(where, f"no physical cell is labelled {pin}. {choices(pin, self._physical.pins)}")

    def layout(self) -> Layout:
        chains = {}
        for name, trees in self._physical.chains.items():
            lowest = max([trees.node_depth, *(grant.depth for grant, _ in self._grants if grant.chain == name)])
            cells = tuple(self._kept(cell, trees, 0, lowest, "") for cell in trees.cells)
            chains[name] = Chain(trees.types[-1], cells)
        return Layout(tuple(self._names), self._skus, chains, tuple(grant for grant, _ in self._grants), self._pins)

    def _kept(self, cell: Cell, trees: Trees, depth: int, lowest: int, pinned_above: str) -> Cell:
        """Return the cell without unclaimed pins, and without the levels that nothing refers to."""
        pin = cell.pin if cell.pin in self._pins else ""
        if pin and pinned_above:
            self._report.error(self._physical.pins[pin], f"{pin} lies within the pin {pinned_above}. Claim only one.")
        if pin and depth > trees.node_depth:
            self._report.warn(self._physical.pins[pin], COUNTS_ONLY)
        children = tuple(self._kept(child, trees, depth + 1, lowest, pin or pinned_above) for child in cell.children)
        needed = depth < lowest or any(child.pin or child.children for child in children)
        return replace(cell, pin=pin, children=children if needed else ())

    def check_supply(self, layout: Layout) -> None:
        for name, trees in self._physical.chains.items():
            depth, spare = next(((d, n) for d, n in layout.spare(name).items() if n < 0), (None, 0))
            claims = [(grant, where) for grant, where in self._grants if (grant.chain, grant.depth) == (name, depth)]
            if depth is None:
                continue
            asked: Counter[str] = Counter()
            for grant, _ in claims:
                asked[grant.vc] += grant.count
            self._report.error(
                claims[-1][1],
                f"{asked.total()} {trees.types[depth]} cells of {name} are granted "
                f"({', '.join(f'{vc} {count}' for vc, count in asked.items())}), but only {asked.total() + spare} "
                f"exist outside pins and larger grants. Lower cellNumber by {-spare}, or add hardware.",
            )


def check_vc_name(report: Report, where: Location, name: str) -> str:
    if not 0 < len(name) <= 63 or not all(letter.isalnum() or letter in "-_." for letter in name):
        report.error(where, f"{name!r} cannot name a virtual cluster. Use up to 63 letters, digits, - _ and dots.")
    return name


def _paths(trees: Trees) -> list[str]:
    return [".".join(trees.types[: depth + 1]) for depth in range(len(trees.types))]
