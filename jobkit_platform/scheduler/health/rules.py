"""When a node is closed to new jobs, and when the breaker keeps it open."""

import math
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from jobkit.model.health import Fault, NodeHealth, NodeReport, Response

# Within this time, at most this share of the nodes is closed, or two if that is more. In all, at most half are.
BREAKER_SECONDS, BREAKER_SHARE, BREAKER_LEAST = 3600, 0.1, 2
MAX_FAULTS = 32
GRAVEST_FIRST = [Response.NODE, Response.CARD, Response.RETIRE, Response.SUSPECT]


class Peer(NamedTuple):
    """This is another node of the same kind: with GPUs, or without."""

    closed_at: float
    takes_jobs: bool


def may_close(peers: Collection[Peer], now: float) -> bool:
    """Many faults at once are more likely a false alarm than broken hardware. The last working node stays open."""
    total, closed = len(peers) + 1, [peer.closed_at for peer in peers if peer.closed_at]
    recent = sum(when > now - BREAKER_SECONDS for when in closed)
    return (
        any(peer.takes_jobs for peer in peers)
        and len(closed) < math.ceil(total / 2)
        and recent < max(BREAKER_LEAST, math.ceil(total * BREAKER_SHARE))
    )


def closes(fault: Fault, report: NodeReport) -> bool:
    """The node's other cards stay in use only while the kubelet cannot hand the sick one out."""
    if fault.response in (Response.SUSPECT, Response.NODE):
        return fault.response == Response.NODE
    return not any(card.uuid == fault.card and not card.is_offered for card in report.cards)


def as_offered(report: NodeReport, withdrawn: int) -> NodeReport:
    """An agent may be down while the device plugin starts again. The node's own count of withdrawn cards then holds."""
    if withdrawn >= sum(not card.is_offered for card in report.cards):
        return report
    return replace(report, cards=[replace(card, is_offered=True) for card in report.cards])


def next_health(
    before: NodeHealth, report: NodeReport, own: list[Fault], peers: Collection[Peer], now: float
) -> NodeHealth:
    """Most faults stay until the operator has tested the node, also through a reboot.

    `own` are the faults that the scheduler has found by itself.
    """
    seen = {fault.id: fault for fault in (*report.faults, *own)}
    kept = {it.id: it for it in before.faults if not it.passes or it.id in seen}
    # An error that is repeated has a new id each time, and says nothing new.
    messages = {fault.message for fault in kept.values()}
    new = [it for it in seen.values() if it.id not in (*kept, *before.forgiven) and it.message not in messages]
    faults = sorted([*kept.values(), *new], key=lambda fault: GRAVEST_FIRST.index(fault.response))[:MAX_FAULTS]
    # A state that ends and comes back counts anew. An agent that has just started may not have seen it yet.
    forgiven = [name for name in before.forgiven if name in seen or not report.cards]
    health = replace(before, faults=faults, forgiven=forgiven, closed_at=0, held_open=False)
    if any(closes(fault, report) for fault in faults):
        health.closed_at = before.closed_at or (now if may_close(peers, now) else 0)
        health.held_open = not health.closed_at
    return health


def strike(health: NodeHealth, report: NodeReport, cards: list[str]) -> Fault | None:
    """Return the fault for which a task on these cards must move. It would be no use if it could come back."""
    return next(
        (it for it in health.faults if it.strikes(cards) and not (health.held_open and closes(it, report))), None
    )
