"""Expands the physicalCells of a HiveD config into trees."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from jobkit.model.layout import Cell, Sku
from jobkit_formats.documents import Location
from jobkit_ops.cells.fields import Fields
from jobkit_ops.cells.report import choices
from jobkit_ops.cells.types import CELL_KEYS, CellType, levels

MAX_LEAVES = 200_000
NODE_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


@dataclass
class Trees:
    """These are the physicalCells entries that have the same top type."""

    types: list[str]
    node_depth: int
    cells: list[Cell] = field(default_factory=list)
    # For each depth, this has each shape found there and where it first appears.
    shapes: defaultdict[int, dict[object, tuple[Location, Cell]]] = field(default_factory=lambda: defaultdict(dict))


class Physical:
    def __init__(self, cluster: Fields, types: dict[str, CellType], skus: dict[str, Sku]) -> None:
        self._report, self._types, self._skus = cluster.report, types, skus
        self.chains: dict[str, Trees] = {}
        self.pins: dict[str, Location] = {}
        self.nodes: dict[str, Location] = {}
        self._devices: set[tuple[str, str, int]] = set()
        for entry in cluster.items("physicalCells", *CELL_KEYS):
            if trees := self._chain_of(entry):
                trees.cells.append(self._expand(trees, entry, 0, "", 0)[0])
        for trees in self.chains.values():
            self._check_nodes_are_alike(trees)

    def _chain_of(self, entry: Fields) -> Trees | None:
        top = entry.text("cellType", required=True)
        path = levels(self._types, top)
        nodes = [depth for depth, name in enumerate(path[:-1]) if self._types[name].is_node]
        if top and top not in self._types:
            self._report.error(entry.at("cellType"), f"there is no cell type {top}. {choices(top, self._types)}")
        elif top and not nodes:
            self._report.error(
                entry.at("cellType"),
                f"{top} holds no node. List a whole node here, and set `isNodeLevel: true` on the node's type.",
            )
        elif top:
            for outer in nodes[:-1]:
                message = f"{path[outer]} and {path[nodes[-1]]} both claim isNodeLevel. The lower one is the node."
                self._report.warn(self._types[path[outer]].where, message)
            return self.chains.setdefault(top, Trees(path, nodes[-1]))
        return None

    def _expand(self, trees: Trees, fields: Fields, depth: int, node: str, number: int) -> tuple[Cell, object]:
        """Return the cell and its shape. `number` is its default index within its node."""
        name, pin = trees.types[depth], self._pin(fields)
        if (stated := fields.text("cellType")) and stated != name:
            self._report.error(fields.at("cellType"), f"this cell is a {name}, not a {stated}. Correct or remove it.")
        if depth == trees.node_depth:
            node, number = self._node(fields, name), 0
        if name not in self._types:
            self._add_device(fields, node, name, number)
            cell, shape = Cell(1, node, pin), tuple[object, ...]()
        else:
            declared = self._types[name].children
            listed = fields.items("cellChildren", *CELL_KEYS)
            if listed and len(listed) != declared:
                self._wrong_count(fields, name, len(listed), on_a_node=bool(node))
            unwritten = Fields(self._report, None, fields.where, CELL_KEYS)
            children = [
                self._expand(trees, child, depth + 1, node, number * declared + place)
                for place, child in enumerate(listed or [unwritten] * declared)
            ]
            cell = Cell(sum(child.leaves for child, _ in children), node, pin, tuple(child for child, _ in children))
            shape = tuple(sorted((shape for _, shape in children), key=repr))
        trees.shapes[depth].setdefault(shape, (fields.where, cell))
        return cell, shape

    def _wrong_count(self, fields: Fields, name: str, listed: int, on_a_node: bool) -> None:
        declared = self._types[name].children
        problem = f"{listed} children are listed, but a {name} has childCellNumber {declared}."
        if on_a_node and listed < declared:
            self._report.error(fields.at("cellChildren"), f"{problem} List them all, or give this node its own type.")
        else:
            self._report.warn(fields.at("cellChildren"), f"{problem} The {listed} listed are used.")

    def _pin(self, fields: Fields) -> str:
        pin = fields.text("pinnedCellId")
        if pin in self.pins:
            self._report.error(fields.at("pinnedCellId"), f"another cell is labelled {pin} too. Rename one.")
        elif pin:
            self.pins[pin] = fields.at("pinnedCellId")
        return pin

    def _node(self, fields: Fields, type_name: str) -> str:
        name, where = fields.text("cellAddress"), fields.at("cellAddress")
        if not name:
            self._report.error(where, f"a {type_name} here has no name. List each node as `cellAddress: NODE-NAME`.")
        elif not NODE_NAME.fullmatch(name):
            self._report.error(where, f"{name!r} cannot be a node's name. Write it as `kubectl get nodes` does.")
        self.nodes.setdefault(name, where)
        return name

    def _add_device(self, fields: Fields, node: str, sku: str, number: int) -> None:
        index = fields.text("cellAddress") or str(number)
        if fields.items("cellChildren", *CELL_KEYS):
            self._report.error(fields.at("cellChildren"), f"a {sku} is a leaf, and has no children. Remove them.")
        if not re.fullmatch(r"[0-9]{1,6}", index):
            message = f"{index!r} is not a device index. A {sku}'s cellAddress is a whole number, such as 0."
            return self._report.error(fields.at("cellAddress"), message)
        # Two kinds of GPU on one node share one set of indices. CPU cells have their own.
        device = (node, "" if self._skus.get(sku, Sku()).gpu else sku, int(index))
        if node and device in self._devices:
            message = f"devices of {node} are listed twice. Remove one entry, or give each its own device indices."
            message += "" if self._skus else " If one kind is CPUs, say so in skuTypes."
            self._report.error(fields.where, message)
        self._devices.add(device if node else (node, sku, len(self._devices)))
        if len(self._devices) > MAX_LEAVES:
            self._report.error(fields.where, f"there are over {MAX_LEAVES} leaf cells. Check childCellNumber.")
            self._report.stop_if_wrong()
        return None

    def _check_nodes_are_alike(self, trees: Trees) -> None:
        (_, first), *others = trees.shapes[trees.node_depth].values()
        for where, cell in others if not self._report.errors else ():
            self._report.error(
                where,
                f"{cell.node} ({cell.leaves} leaves) is not built like {first.node} ({first.leaves}), though both are "
                f"a {trees.types[trees.node_depth]}. Give it a type of its own.",
            )
