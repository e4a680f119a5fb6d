"""Who owns which hardware: the one form that every way of configuring virtual clusters is reduced to."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field

from jobkit.model import GPU, Json
from jobkit.model.quantities import parse_quantity
from jobkit.model.spec import DEFAULT_VC

FORMAT = 1
MODEL_LABEL, UNKNOWN_MODEL = "nvidia.com/gpu.product", "GPU"
AMD_GPU = "amd.com/gpu"


@dataclass(frozen=True)
class Machine:
    """A node as it is when healthy."""

    name: str
    gpus: int = 0
    model: str = UNKNOWN_MODEL
    cpu: float = 0
    memory: int = 0
    amd_gpus: int = 0

    @classmethod
    def from_resource(cls, node: Json) -> "Machine":
        status = node.get("status", {})
        capacity, room = status.get("capacity", {}), status.get("allocatable", {})
        return cls(
            name=node["metadata"]["name"],
            gpus=int(parse_quantity(capacity.get(GPU, room.get(GPU, 0)))),
            model=node["metadata"].get("labels", {}).get(MODEL_LABEL) or UNKNOWN_MODEL,
            cpu=float(parse_quantity(room.get("cpu", 0))),
            memory=int(parse_quantity(room.get("memory", 0))),
            amd_gpus=int(parse_quantity(capacity.get(AMD_GPU, 0))),
        )


@dataclass(frozen=True)
class Sku:
    """What one leaf cell is worth. A CPU or memory of 0 was not stated."""

    gpu: int = 1
    cpu: float = 0
    memory: int = 0

    def cells_for(self, gpus: float, cpu: float, memory: float) -> int:
        if self.gpu:
            return math.ceil(gpus / self.gpu)
        return max(1, *(math.ceil(round(a / b, 6)) for a, b in ((cpu, self.cpu), (memory, self.memory)) if b))

    def allowance(self, leaves: int, of_leaves: int, cpu: float, memory: float) -> tuple[float, float]:
        """The CPU and memory that come with some of the leaves of a node that has this much."""
        if leaves == of_leaves and self.gpu:
            return cpu, memory
        return (
            min(cpu, leaves * self.cpu or max(1, cpu * leaves / of_leaves)),
            min(memory, leaves * self.memory or memory * leaves / of_leaves),
        )


@dataclass(frozen=True)
class Cell:
    """Hardware that belongs together: a rack, a node, or some of a node's GPUs."""

    leaves: int
    # Empty above the node level.
    node: str = ""
    pin: str = ""
    children: tuple["Cell", ...] = ()

    def parts(self) -> Iterator["Cell"]:
        """The largest cells within it that lie on one node."""
        if self.node:
            yield self
        else:
            for child in self.children:
                yield from child.parts()

    def walk(self) -> Iterator["Cell"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def below(self, levels: int) -> list["Cell"]:
        return [cell for child in self.children for cell in child.below(levels - 1)] if levels else [self]

    def unpinned_below(self, levels: int) -> int:
        if not levels:
            return not any(cell.pin for cell in self.walk())
        return 0 if self.pin else sum(child.unpinned_below(levels - 1) for child in self.children)

    def to_json(self) -> Json:
        children = [child.to_json() for child in self.children]
        return {key: value for key, value in (vars(self) | {"children": children}).items() if value}

    @classmethod
    def from_json(cls, cell: Json) -> "Cell":
        children = tuple(map(cls.from_json, cell.get("children", ())))
        return cls(cell["leaves"], cell.get("node", ""), cell.get("pin", ""), children)


@dataclass(frozen=True)
class Chain:
    """Trees of cells. The cells at one depth can stand in for each other."""

    sku: str
    cells: tuple[Cell, ...]

    def at(self, depth: int) -> list[Cell]:
        return [cell for top in self.cells for cell in top.below(depth)]


@dataclass(frozen=True)
class Grant:
    vc: str
    chain: str
    depth: int
    count: int


@dataclass(frozen=True)
class Piece:
    """GPUs of one node for one virtual cluster. Unless it is `fixed`, any piece of that size will do."""

    machine: Machine
    gpus: int
    vc: str | None = DEFAULT_VC
    fixed: bool = False
    pin: str = ""


@dataclass(frozen=True)
class Layout:
    virtual_clusters: tuple[str, ...] = ()
    skus: dict[str, Sku] = field(default_factory=dict)
    chains: dict[str, Chain] = field(default_factory=dict)
    grants: tuple[Grant, ...] = ()
    # Pin -> the virtual cluster that owns it.
    pins: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_pieces(cls, pieces: Iterable[Piece], names: Iterable[str] = (DEFAULT_VC,)) -> "Layout":
        cells: defaultdict[tuple[str, str], list[Cell]] = defaultdict(list)
        counts: Counter[tuple[str, str]] = Counter()
        pins = {}
        for piece in pieces:
            chain = f"{piece.gpus} x {piece.machine.model}" + (f" of {piece.vc}" if piece.fixed else "")
            cells[chain, piece.machine.model].append(Cell(piece.gpus, piece.machine.name, piece.pin))
            if piece.vc and piece.pin:
                pins[piece.pin] = piece.vc
            elif piece.vc:
                counts[piece.vc, chain] += 1
        return cls(
            tuple(names),
            {sku: Sku() for _, sku in cells},
            {chain: Chain(sku, tuple(found)) for (chain, sku), found in cells.items()},
            tuple(Grant(vc, chain, 0, count) for (vc, chain), count in counts.items()),
            pins,
        )

    @classmethod
    def undivided(cls, machines: Iterable[Machine]) -> "Layout":
        return cls.of_pieces(Piece(machine, machine.gpus) for machine in machines if machine.gpus)

    def pinned_cells(self) -> dict[str, tuple[str, Cell]]:
        """Pin -> its SKU and its cell."""
        tops = ((chain.sku, top) for chain in self.chains.values() for top in chain.cells) if self.pins else ()
        return {cell.pin: (sku, cell) for sku, top in tops for cell in top.walk() if cell.pin}

    def leaves_by_node(self) -> dict[str, Counter[str]]:
        """Node -> SKU -> leaves."""
        found: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for chain in self.chains.values():
            for part in (part for top in chain.cells for part in top.parts()):
                found[part.node][chain.sku] += part.leaves
        return dict(found)

    def totals(self) -> dict[str, dict[str, int]]:
        """Virtual cluster -> SKU -> leaves, pins included."""
        totals: dict[str, Counter[str]] = {vc: Counter() for vc in self.virtual_clusters}
        for grant in self.grants:
            chain = self.chains[grant.chain]
            totals[grant.vc][chain.sku] += grant.count * chain.at(grant.depth)[0].leaves
        for pin, (sku, cell) in self.pinned_cells().items():
            totals[self.pins[pin]][sku] += cell.leaves
        return {vc: dict(leaves) for vc, leaves in totals.items()}

    def spare(self, name: str) -> dict[int, int]:
        """Granted depth -> how many of the chain's cells there are promised to nobody. Never negative if sound."""
        chain = self.chains[name]
        granted: Counter[int] = Counter()
        for grant in self.grants:
            if grant.chain == name:
                granted[grant.depth] += grant.count
        example = {depth: chain.at(depth)[0] for depth in granted}
        return {
            depth: sum(top.unpinned_below(depth) for top in chain.cells)
            - sum(count * len(example[up].below(depth - up)) for up, count in granted.items() if up <= depth)
            for depth in sorted(granted)
        }

    def to_json(self) -> Json:
        return {
            "format": FORMAT,
            "virtualClusters": list(self.virtual_clusters),
            "skus": {name: asdict(sku) for name, sku in self.skus.items()},
            "chains": {
                name: {"sku": chain.sku, "cells": [cell.to_json() for cell in chain.cells]}
                for name, chain in self.chains.items()
            },
            "grants": [asdict(grant) for grant in self.grants],
            "pins": self.pins,
        }

    @classmethod
    def from_json(cls, layout: Json) -> "Layout":
        return cls(
            tuple(layout["virtualClusters"]),
            {name: Sku(**sku) for name, sku in layout["skus"].items()},
            {name: Chain(c["sku"], tuple(map(Cell.from_json, c["cells"]))) for name, c in layout["chains"].items()},
            tuple(Grant(**grant) for grant in layout["grants"]),
            layout["pins"],
        )
