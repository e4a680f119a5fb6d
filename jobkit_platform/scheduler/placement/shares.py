"""What a virtual cluster has of one SKU, or in one pin. A granted cell is bound to hardware only while it is used."""

from collections import Counter
from dataclasses import dataclass, field

from jobkit.model import GPU
from jobkit.model.layout import Sku
from jobkit_platform.scheduler.placement.buckets import Buckets
from jobkit_platform.scheduler.placement.buddy import Block, Buddies
from jobkit_platform.scheduler.placement.needs import UNIT, Demand
from jobkit_platform.scheduler.placement.pool import UNLIMITED, Bin, Host, Reservation, Source, add, times_within


@dataclass(eq=False, slots=True)
class Entitlement:
    """It counts the granted cells of one type."""

    buddies: Buddies
    depth: int
    leaves: int
    # This many of those leaves lie on each node.
    bin_size: int
    unbound: int = 0


@dataclass(eq=False, slots=True)
class Binding:
    block: Block
    # None for a pin, which is never given back.
    entitlement: Entitlement | None
    bins: list[Bin] = field(default_factory=list)
    reservations: int = 0


class Share:
    def __init__(self, vc: str, source: Source, sku: Sku) -> None:
        self.vc, self.source, self.sku = vc, source, sku
        self.entitlements: list[Entitlement] = []
        self.bins: Buckets[int, Bin] = Buckets()
        self.bindings: dict[str, Binding] = {}
        self.free = 0

    def cells_for(self, demand: Demand) -> int:
        gpus, cpu, memory = demand.size
        return gpus if self.sku.gpu == 1 else self.sku.cells_for(gpus, cpu / UNIT, memory / UNIT)

    def within_allowance(self, demand: Demand, host: Host, size: int, into: Bin | None) -> int:
        """Return how many more tasks fit in what comes with `size` leaves of a shared node, beside the GPUs."""
        capacity = host.node.capacity
        left = {name: max(UNIT, amount * size // host.all_leaves) for name, amount in capacity.items()}
        cpu, memory = self.sku.allowance(size, host.all_leaves, *(capacity.get(n, 0) / UNIT for n in ("cpu", "memory")))
        left |= {"cpu": round(cpu * UNIT), "memory": round(memory * UNIT), GPU: UNLIMITED * UNIT}
        for reservation in host.reservations if into else ():
            if reservation.bin is into:
                add(left, reservation.demand.amounts, -1)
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
        binding = self.bindings[block.address] = Binding(block, entitlement)
        for host, leaves in block.parts:
            binding.bins.append(Bin(self.vc, self.source, block.address, host, leaves, leaves))
            self.bins.put(binding.bins[-1], leaves)
        return binding

    def admit(self, reservation: Reservation, into: Bin, cells: int) -> None:
        reservation.bin, reservation.cells, reservation.address = into, cells, into.address
        self._charge(reservation, into, 1)

    def release(self, reservation: Reservation, out_of: Bin) -> None:
        self._charge(reservation, out_of, -1)
        reservation.bin = None
        binding = self.bindings[out_of.address]
        if not binding.reservations and binding.entitlement:
            for each in binding.bins:
                self.bins.remove(each)
            del self.bindings[binding.block.address]
            binding.entitlement.unbound += 1
            binding.entitlement.buddies.give_back(binding.block)

    def _charge(self, reservation: Reservation, each: Bin, sign: int) -> None:
        each.free -= sign * reservation.cells
        self.bindings[each.address].reservations += sign
        self.free -= sign * reservation.cells
        self.bins.put(each, each.free)
