"""The picture that `jobkit top`, `jobkit vc ls` and the check at submit are drawn from."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict

from jobkit.model import GPU, Json
from jobkit.model.layout import Layout, Machine
from jobkit.model.quantities import timestamp
from jobkit.model.reports import short_id
from jobkit_platform.scheduler.placement.needs import UNIT, Terms
from jobkit_platform.scheduler.placement.pool import Holding, Host, Seat, Stage
from jobkit_platform.scheduler.placement.queue import Queue
from jobkit_platform.scheduler.placement.tickets import Ticket

MAX_WAITING_LISTED = 200


def places(queue: Queue) -> dict[str, Json]:
    """Job -> its status.queue."""
    return {
        ticket.request.terms.job: {"position": position} | ({"estimatedStart": timestamp(start)} if start else {})
        for ticket, position, start in queue.outlook()
    }


def build(queue: Queue, machines: Iterable[Machine], in_line: dict[str, Json]) -> Json:
    layout, hosts = queue.allocator.layout, queue.allocator.pool.hosts
    waiting = [ticket for ticket in queue.tickets.values() if not ticket.grant]
    waiting.sort(key=lambda t: (not t.seats, in_line.get(t.request.terms.job, {}).get("position", len(in_line) + 1)))
    return {
        "layout": layout.to_json(),
        "nodes": [asdict(machine) | _state(hosts[machine.name]) for machine in machines],
        "virtualClusters": _shares(layout, queue.holdings.by_job.values(), waiting),
        "jobs": [_running(holding) for holding in queue.holdings.by_job.values() if _present(holding)],
        "waiting": len(waiting),
        "queue": [
            _whose(t.request.terms)
            | {"gpus": sum(d.gpus * d.least for group in t.request.groups for d in group), "reason": t.wait.reason}
            | in_line.get(t.request.terms.job, {})
            for t in waiting[:MAX_WAITING_LISTED]
        ],
    }


def _present(holding: Holding) -> list[Seat]:
    return [seat for seat in holding.seats if seat.stage is not Stage.CLAIMED]


def _state(host: Host) -> Json:
    ours = sum(seat.demand.gpus for seat in host.seats)
    return {
        "usable": host.node.usable,
        "foreign": (host.node.capacity.get(GPU, 0) - host.free.get(GPU, 0)) // UNIT - ours,
    }


def _whose(terms: Terms) -> Json:
    return {"id": short_id(terms.job), "user": terms.user, "vc": terms.vc, "priority": terms.priority}


def _running(holding: Holding) -> Json:
    gpus: Counter[str] = Counter()
    for seat in _present(holding):
        gpus[seat.host.node.name] += seat.demand.gpus
    return _whose(holding.terms) | {"borrowing": holding.borrowing, "leaving": holding.leaving, "gpus": dict(gpus)}


def _shares(layout: Layout, holdings: Iterable[Holding], waiting: Iterable[Ticket]) -> list[Json]:
    """In leaf cells. A job that several SKUs would suit is counted under the first."""
    rows: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for vc, granted in layout.totals().items():
        for sku, leaves in (granted or {"": 0}).items():
            rows[vc, sku]["granted"] = leaves
    for holding in holdings:
        for seat in _present(holding):
            if seat.bin:
                rows[holding.terms.vc, seat.bin.binding.share.name]["used"] += seat.cells
            elif seat.demand.gpus and (sku := next((s for s in seat.host.leaves if layout.skus[s].gpu), "")):
                rows[holding.terms.vc, sku]["borrowed"] += layout.skus[sku].cells_for(seat.demand.gpus, 0, 0)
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
