"""What a virtual cluster has of one SKU, or in one pin. A granted cell is bound to hardware only while it is used."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from jobkit.model import GPU
from jobkit.model.layout import Sku
from jobkit_platform.scheduler.placement.buddy import Block, Buddies
from jobkit_platform.scheduler.placement.needs import UNIT, Demand
from jobkit_platform.scheduler.placement.pool import UNLIMITED, Host, Seat, add, times_within
from jobkit_platform.scheduler.placement.shelves import Shelves


class Source(NamedTuple):
    """Where cells come from. Jobs compete only if they have one in common."""

    sku: str
    pin: str = ""


@dataclass(eq=False, slots=True)
class Entitlement:
    """Granted cells of one type."""

    buddies: Buddies
    depth: int
    leaves: int
    # Of which this many lie on each node.
    bin_size: int
    unbound: int = 0


@dataclass(eq=False, slots=True)
class Binding:
    share: "Share"
    block: Block
    # None for a pin, which is never given back.
    entitlement: Entitlement | None
    bins: list["Bin"] = field(default_factory=list)
    seats: int = 0


@dataclass(eq=False, slots=True)
class Bin:
    """A bound cell's leaves on one node. Every task lies in one bin."""

    binding: Binding
    host: Host
    size: int
    free: int


class Share:
    def __init__(self, name: str, sku: Sku) -> None:
        self.name, self.sku = name, sku
        self.entitlements: list[Entitlement] = []
        self.bins: Shelves[int, Bin] = Shelves()
        self.bindings: dict[str, Binding] = {}
        self.free = 0

    def cells_for(self, demand: Demand) -> int:
        gpus, cpu, memory = demand.size
        return gpus if self.sku.gpu == 1 else self.sku.cells_for(gpus, cpu / UNIT, memory / UNIT)

    def within_allowance(self, demand: Demand, host: Host, size: int, into: Bin | None) -> int:
        """How many more tasks fit in what comes with `size` leaves of a shared node, beside the GPUs."""
        capacity = host.node.capacity
        left = {name: max(UNIT, amount * size // host.all_leaves) for name, amount in capacity.items()}
        cpu, memory = self.sku.allowance(size, host.all_leaves, *(capacity.get(n, 0) / UNIT for n in ("cpu", "memory")))
        left |= {"cpu": round(cpu * UNIT), "memory": round(memory * UNIT), GPU: UNLIMITED * UNIT}
        for seat in host.seats if into else ():
            if seat.bin is into:
                add(left, seat.demand.amounts, -1)
        return times_within(left, demand.amounts)

    def usable_bin_sizes(self) -> Counter[int]:
        sizes = Counter(each.free for each in self.bins.keys if each.host.node.usable)
        for entitlement in self.entitlements:
            sizes[entitlement.bin_size] += entitlement.unbound * entitlement.leaves // entitlement.bin_size
        return sizes

    def bind(self, block: Block, entitlement: Entitlement | None) -> Binding:
        if entitlement:
            entitlement.buddies.take(block)
            entitlement.unbound -= 1
        binding = self.bindings[block.address] = Binding(self, block, entitlement)
        for host, leaves in block.parts:
            binding.bins.append(Bin(binding, host, leaves, leaves))
            self.bins.put(binding.bins[-1], leaves)
        return binding

    def admit(self, seat: Seat, into: Bin, cells: int) -> None:
        seat.bin, seat.cells, seat.address = into, cells, into.binding.block.address
        self._charge(seat, into, 1)

    def release(self, seat: Seat, out_of: Bin) -> None:
        self._charge(seat, out_of, -1)
        seat.bin = None
        binding = out_of.binding
        if not binding.seats and binding.entitlement:
            for each in binding.bins:
                self.bins.remove(each)
            del self.bindings[binding.block.address]
            binding.entitlement.unbound += 1
            binding.entitlement.buddies.give_back(binding.block)

    def _charge(self, seat: Seat, each: Bin, sign: int) -> None:
        each.free -= sign * seat.cells
        each.binding.seats += sign
        self.free -= sign * seat.cells
        self.bins.put(each, each.free)
