"""Buddy allocation of one chain's physical cells.

A cell is split only if, at its depth, more whole cells are left than virtual clusters may still ask for. So whatever a
virtual cluster was granted can be had at any time, in that shape.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from jobkit.model import GPU
from jobkit.model.layout import Cell, Layout
from jobkit_platform.scheduler.placement.buckets import Buckets
from jobkit_platform.scheduler.placement.needs import UNIT
from jobkit_platform.scheduler.placement.pool import Host, Pool

# A wider cell that nobody is granted is a mere list of nodes, and would be slow to split and merge.
MAX_BUDDIES = 64
# Unusable nodes, jobs in the way, and the GPUs that are not idle.
Burden = tuple[int, int, int]


@dataclass(eq=False, slots=True)
class Block:
    """A block is a physical cell."""

    # The same under any layout that has this cell.
    address: str
    leaves: int
    depth: int
    parent: "Block | None"
    host: Host | None
    children: list["Block"] = field(default_factory=list)
    free_children: int = 0
    # Its leaves on each node.
    parts: list[tuple[Host, int]] = field(default_factory=list)

    def at(self, depth: int) -> Iterator["Block"]:
        if depth == self.depth:
            yield self
        else:
            for child in self.children:
                yield from child.at(depth)


class Buddies:
    def __init__(self, layout: Layout, name: str, pool: Pool, numbered: Counter[tuple[str, str]]) -> None:
        """`numbered` counts the leaves of each SKU and node that earlier chains have named."""
        self._pool, self._numbered = pool, numbered
        self.sku = layout.chains[name].sku
        self._gpus_per_leaf = layout.skus[self.sku].gpu
        self._spare = layout.spare(name)
        self._free: defaultdict[int, Buckets[Burden, Block]] = defaultdict(Buckets)
        self.pinned: dict[str, Block] = {}
        # The node-level blocks of each host.
        self.on_host: defaultdict[Host, list[Block]] = defaultdict(list)
        for cell in layout.chains[name].cells:
            self._offer(cell, self._build(cell, 0, None))

    def _build(self, cell: Cell, depth: int, parent: Block | None) -> Block:
        node = next(cell.parts()).node
        address = f"{node}/{self._numbered[self.sku, node]}+{cell.leaves}"
        block = Block(address, cell.leaves, depth, parent, self._pool.host(cell.node) if cell.node else None)
        block.children = [self._build(child, depth + 1, block) for child in cell.children]
        block.parts = [(block.host, cell.leaves)] if block.host else [p for c in block.children for p in c.parts]
        if not cell.children:
            self._numbered[self.sku, node] += cell.leaves
        if block.host and not (parent and parent.host):
            self.on_host[block.host].append(block)
        return block

    def _offer(self, cell: Cell, block: Block) -> None:
        too_wide = block.depth < min(self._spare, default=0) and len(block.children) > MAX_BUDDIES
        if cell.pin:
            self.pinned[cell.pin] = block
        elif too_wide or any(each.pin for each in cell.walk()):
            for child, child_block in zip(cell.children, block.children, strict=True):
                child_block.parent = None
                self._offer(child, child_block)
        else:
            self._add(block)

    def _burden(self, block: Block) -> Burden:
        unusable = jobs = busy = 0
        for host, leaves in block.parts:
            missing = leaves * self._gpus_per_leaf - host.free.get(GPU, 0) // UNIT
            unusable += not host.node.usable
            if missing > 0 or not self._gpus_per_leaf:
                jobs += len({reservation.holding for reservation in host.reservations if not reservation.bin})
                busy += max(0, missing)
        return unusable, jobs, busy

    def _add(self, block: Block) -> None:
        self._free[block.depth].put(block, self._burden(block))
        if block.parent:
            block.parent.free_children += 1

    def _remove(self, block: Block) -> None:
        self._free[block.depth].remove(block)
        if block.parent:
            block.parent.free_children -= 1

    def _free_around(self, block: Block | None) -> Block | None:
        while block and block not in self._free[block.depth].keys:
            block = block.parent
        return block

    def reassess(self, host: Host) -> None:
        """Rate the host's free blocks again, after a change in its health or in who borrows it."""
        blocks = [self._free_around(block) or block for block in self.on_host.get(host, ())]
        while blocks:
            block = blocks.pop()
            if block in self._free[block.depth].keys:
                self._free[block.depth].put(block, self._burden(block))
            else:
                blocks += block.children

    def touching(self, host: Host, depth: int) -> list[Block]:
        found: list[Block] = []
        for block in self.on_host.get(host, ()):
            while block.depth > depth and block.parent:
                block = block.parent
            found += block.at(depth) if block.depth <= depth else []
        return found

    def may_take(self, block: Block) -> bool:
        whole = self._free_around(block)
        return whole is not None and all(self._spare.get(depth, 1) > 0 for depth in range(whole.depth, block.depth))

    def cheapest(self, depth: int, cost: Callable[[Block], float | None], hints: Iterable[Host]) -> Block | None:
        """Of the blocks that cost the least, return the one whose taking splits the least."""
        best: Block | None = None
        least = float("inf")
        for level in range(depth, -1, -1):
            if level < depth and self._spare.get(level, 1) <= 0:
                break
            buckets = self._free[level].by_key
            for burden in sorted(buckets):
                found = False
                for whole in buckets[burden]:
                    for block in whole.at(depth) if level < depth else (whole,):
                        if (price := cost(block)) == 0:
                            return block
                        found |= price is not None
                        if price is not None and price < least:
                            best, least = block, price
                    if found:  # blocks of equal burden are much alike, so one that will do speaks for its bucket
                        break
        for block in (block for host in hints for block in self.touching(host, depth) if self.may_take(block)):
            if (price := cost(block)) is not None and price < least:
                best, least = block, price
        return best

    def take(self, block: Block) -> None:
        if block not in self._free[block.depth].keys:
            assert block.parent
            self.take(block.parent)
            self._count(block.parent, -1)
            for buddy in block.parent.children:
                self._add(buddy)
        self._remove(block)

    def give_back(self, block: Block) -> None:
        self._add(block)
        if (parent := block.parent) and parent.free_children == len(parent.children):
            for buddy in parent.children:
                self._remove(buddy)
            self._count(parent, 1)
            self.give_back(parent)

    def _count(self, block: Block, change: int) -> None:
        if block.depth in self._spare:
            self._spare[block.depth] += change
