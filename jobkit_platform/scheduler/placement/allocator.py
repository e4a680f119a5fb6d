"""Keeps nodes, physical cells and virtual clusters' shares in step as reservations come and go."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from jobkit.model.layout import Layout
from jobkit_platform.scheduler.placement.buddy import Buddies
from jobkit_platform.scheduler.placement.needs import Amounts, Demand, Node
from jobkit_platform.scheduler.placement.pool import Bin, Holding, Host, Pool, Reservation, Source, add
from jobkit_platform.scheduler.placement.shares import Entitlement, Share


class Allocator:
    def __init__(self) -> None:
        self.pool = Pool()
        self.layout = Layout()
        self.shares: dict[str, dict[Source, Share]] = {}
        self._buddies_of: dict[Host, list[Buddies]] = {}
        self._changed: dict[Host, None] = {}

    def configure(self, layout: Layout) -> None:
        """No reservation may lie in a cell at the time."""
        self.layout = layout
        self.pool.set_leaves(layout.leaves_by_node())
        numbered: Counter[tuple[str, str]] = Counter()
        chains = {name: Buddies(layout, name, self.pool, numbered) for name in layout.chains}
        self._buddies_of = defaultdict(list)
        self.shares = {vc: {} for vc in layout.virtual_clusters}
        for grant in layout.grants:
            buddies, example = chains[grant.chain], layout.chains[grant.chain].at(grant.depth)[0]
            share = self._share(grant.vc, Source(buddies.sku))
            share.entitlements.append(
                Entitlement(buddies, grant.depth, example.leaves, next(example.parts()).leaves, grant.count)
            )
            share.free += grant.count * example.leaves
        for buddies in chains.values():
            for host in buddies.on_host:
                self._buddies_of[host].append(buddies)
            for pin, block in buddies.pinned.items():
                share = self._share(layout.pins[pin], Source(buddies.sku, pin))
                share.bind(block, None)
                share.free = block.leaves

    def _share(self, vc: str, source: Source) -> Share:
        return self.shares[vc].setdefault(source, Share(vc, source, self.layout.skus[source.sku]))

    def share_of(self, each: Bin) -> Share:
        return self.shares[each.vc][each.source]

    def set_node(self, node: Node) -> bool:
        """Return whether that is a change."""
        if host := self.pool.set_node(node):
            self._changed[host] = None
        return host is not None

    def set_foreign(self, pod: str, node: str | None, amounts: Amounts) -> bool:
        hosts = self.pool.set_foreign(pod, node, amounts)
        self._changed.update(dict.fromkeys(hosts))
        return bool(hosts)

    def catch_up(self) -> None:
        """Bring the free lists up to date with the hosts. This is put off until a cell is about to be chosen."""
        for host in self._changed:
            for buddies in self._buddies_of.get(host, ()):
                buddies.reassess(host)
        self._changed.clear()

    def sources(self, vc: str, demand: Demand, borrowing: bool) -> list[Source] | None:
        """Return where the demand's cells can come from, or None if it takes no cells, only CPU and memory."""
        skus = self.layout.skus
        if borrowing:
            return [] if demand.pin else self._suitable(map(Source, skus), demand) if demand.gpus else None
        own = self.shares.get(vc, {})
        if demand.pin:
            pinned = [source for source in own if source.pin == demand.pin and demand.sku in ("", source.sku)]
            return [source for source in pinned if skus[source.sku].gpu or not demand.gpus]
        found = self._suitable((source for source in own if not source.pin), demand)
        names_cpu_sku = demand.sku and not (demand.sku in skus and skus[demand.sku].gpu)
        return found if found or demand.gpus or names_cpu_sku else None

    def _suitable(self, sources: Iterable[Source], demand: Demand) -> list[Source]:
        skus = self.layout.skus
        return [s for s in sources if demand.sku in ("", s.sku) and bool(skus[s.sku].gpu) == bool(demand.gpus)]

    def reserve(
        self, holding: Holding, demand: Demand, host: Host, into: Bin | None = None, cells: int = 0
    ) -> Reservation:
        reservation = Reservation(holding, demand, host)
        holding.reservations.append(reservation)
        host.reservations.append(reservation)
        add(host.free, demand.amounts, -1)
        self.pool.touched.add(host)
        if into:
            self.share_of(into).admit(reservation, into, cells)
        else:
            self._changed[host] = None
        return reservation

    def vacate(self, holding: Holding, reservations: Iterable[Reservation]) -> None:
        gone = dict.fromkeys(reservations)
        holding.reservations = [reservation for reservation in holding.reservations if reservation not in gone]
        for reservation in reversed(gone):
            host = reservation.host
            host.reservations.remove(reservation)
            add(host.free, reservation.demand.amounts)
            self.pool.touched.add(host)
            if reservation.bin:
                self.share_of(reservation.bin).release(reservation, reservation.bin)
            else:
                self._changed[host] = None

    def disown(self, holding: Holding) -> None:
        """Let the job keep its reservations, as a borrower."""
        holding.borrowing = True
        for reservation in holding.reservations:
            if reservation.bin:
                self.share_of(reservation.bin).release(reservation, reservation.bin)
            self._changed[reservation.host] = None
            self.pool.touched.add(reservation.host)

    def own(self, holding: Holding, exactly: bool) -> bool:
        """Put reservations that are already taken into cells: `exactly` those that they name, or any around them."""
        vc = holding.terms.vc
        unowned = sorted(
            (reservation for reservation in holding.reservations if not reservation.bin),
            key=lambda s: s.demand.size,
            reverse=True,
        )
        addresses = [reservation.address for reservation in unowned]
        if vc in self.shares and all(self._own(vc, reservation, exactly) for reservation in unowned):
            holding.borrowing = False
            return True
        self.disown(holding)
        for reservation, address in zip(unowned, addresses, strict=True):
            reservation.address = address
        return False

    def _own(self, vc: str, reservation: Reservation, exactly: bool) -> bool:
        self._changed[reservation.host] = None
        self.pool.touched.add(reservation.host)
        sources, own = self.sources(vc, reservation.demand, borrowing=False), self.shares[vc]
        if sources is None:
            # It needs no cell, but may have lain in one of its gang's.
            shares = [share for share in own.values() if share.sku.gpu and reservation.address]
            if not any(self._enter(share, reservation, reservation.address) for share in shares):
                reservation.address = ""
            return True
        addresses = [reservation.address] if exactly else [reservation.address, None]
        return any(self._enter(own[source], reservation, address) for address in addresses for source in sources)

    def _enter(self, share: Share, reservation: Reservation, address: str | None) -> bool:
        cells, host = share.cells_for(reservation.demand), reservation.host
        if address is None:
            bins = [each for each in share.bins.keys if each.host is host]
        else:
            bins = share.bindings[address].bins if address in share.bindings else []
        into = min((b for b in bins if b.host is host and b.free >= cells), key=lambda b: b.free, default=None)
        into = into or self._bind_around(share, host, cells, address)
        if into:
            share.admit(reservation, into, cells)
        return into is not None

    @staticmethod
    def _bind_around(share: Share, host: Host, cells: int, address: str | None) -> Bin | None:
        for entitlement in sorted(share.entitlements, key=lambda entitlement: entitlement.leaves):
            if entitlement.unbound and entitlement.bin_size >= cells:
                for block in entitlement.buddies.touching(host, entitlement.depth):
                    if address in (None, block.address) and entitlement.buddies.may_take(block):
                        return next(each for each in share.bind(block, entitlement).bins if each.host is host)
        return None
