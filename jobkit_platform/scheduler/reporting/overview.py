"""The picture that `jobkit top`, `jobkit vc ls` and the check at submit are drawn from."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict

from jobkit.model import GPU, Json
from jobkit.model.layout import Layout, Machine
from jobkit.model.quantities import timestamp
from jobkit.model.reports import short_id
from jobkit.model.status import QueuePlace
from jobkit_platform.scheduler.placement.needs import UNIT, Terms
from jobkit_platform.scheduler.placement.pool import Holding, Host, Reservation, Stage
from jobkit_platform.scheduler.placement.queue import Queue
from jobkit_platform.scheduler.placement.tickets import Ticket

MAX_WAITING_LISTED = 200


def places(queue: Queue) -> dict[str, QueuePlace]:
    """Return the status.queue of each job in line, by its uid."""
    return {
        ticket.request.terms.job: QueuePlace(position, timestamp(start) if start else "", ticket.keeps_lead)
        for ticket, position, start in queue.outlook()
    }


def build(queue: Queue, machines: Iterable[Machine], in_line: dict[str, QueuePlace]) -> Json:
    layout, hosts = queue.allocator.layout, queue.allocator.pool.hosts
    waiting = [ticket for ticket in queue.tickets.values() if not ticket.grant]
    last = QueuePlace(len(in_line) + 1)
    waiting.sort(key=lambda ticket: (not ticket.reservations, in_line.get(ticket.request.terms.job, last).position))
    return {
        "layout": layout.to_json(),
        "nodes": [asdict(machine) | _state(hosts[machine.name]) for machine in machines],
        "virtualClusters": _shares(layout, queue.holdings.by_job.values(), waiting),
        "jobs": [_running(holding) for holding in queue.holdings.by_job.values() if _present(holding)],
        "waiting": len(waiting),
        "queue": [
            _whose(t.request.terms)
            | {"gpus": sum(d.gpus * d.least for group in t.request.groups for d in group), "reason": t.wait.reason}
            | (place.to_json() if (place := in_line.get(t.request.terms.job)) else {})
            for t in waiting[:MAX_WAITING_LISTED]
        ],
    }


def _present(holding: Holding) -> list[Reservation]:
    return [reservation for reservation in holding.reservations if reservation.stage is not Stage.CLAIMED]


def _state(host: Host) -> Json:
    ours = sum(reservation.demand.gpus for reservation in host.reservations)
    return {
        "usable": host.node.usable,
        "foreign": (host.node.capacity.get(GPU, 0) - host.free.get(GPU, 0)) // UNIT - ours,
    }


def _whose(terms: Terms) -> Json:
    return {"id": short_id(terms.job), "user": terms.user, "vc": terms.vc, "priority": terms.priority}


def _running(holding: Holding) -> Json:
    gpus: Counter[str] = Counter()
    for reservation in _present(holding):
        gpus[reservation.host.node.name] += reservation.demand.gpus
    return _whose(holding.terms) | {"borrowing": holding.borrowing, "leaving": holding.leaving, "gpus": dict(gpus)}


def _shares(layout: Layout, holdings: Iterable[Holding], waiting: Iterable[Ticket]) -> list[Json]:
    """Count in leaf cells. A job that several SKUs would suit is counted under the first."""
    rows: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for vc, granted in layout.totals().items():
        for sku, leaves in (granted or {"": 0}).items():
            rows[vc, sku]["granted"] = leaves
    for holding in holdings:
        for reservation in _present(holding):
            if reservation.bin:
                rows[holding.terms.vc, reservation.bin.source.sku]["used"] += reservation.cells
            elif reservation.demand.gpus and (
                sku := next((s for s in reservation.host.leaves if layout.skus[s].gpu), "")
            ):
                rows[holding.terms.vc, sku]["borrowed"] += layout.skus[sku].cells_for(reservation.demand.gpus, 0, 0)
    for ticket in waiting:
        for group, options in zip(ticket.request.groups, ticket.options, strict=False):
            for demand, sources in zip(group, options[0], strict=True) if options else ():
                if sources and sources[0].sku in layout.skus:
                    gpus, cpu, memory = demand.size
                    cells = layout.skus[sources[0].sku].cells_for(gpus, cpu / UNIT, memory / UNIT)
                    tasks = demand.most if demand.one_by_one else demand.least
                    rows[ticket.request.terms.vc, sources[0].sku]["queued"] += cells * tasks
    states, with_skus = ("granted", "used", "borrowed", "queued"), {vc for vc, sku in rows if sku}
    return [
        {"name": vc, "sku": sku, **{state: counts[state] for state in states}}
        for (vc, sku), counts in sorted(rows.items())
        if sku or vc not in with_skus
    ]
