"""Why a job waits, in words."""

from jobkit.model import GPU
from jobkit.model.layout import Layout
from jobkit.model.quantities import Size
from jobkit_platform.scheduler.placement.needs import UNIT, Demand, Group
from jobkit_platform.scheduler.placement.placer import Option
from jobkit_platform.scheduler.placement.tickets import Request, Wait

BEHIND = Wait("BehindOtherJobs", "Other jobs of its virtual cluster come first, by priority, fair share or age.")
NOTHING_IDLE = Wait("NothingIdle", "It borrows, and there is not enough idle hardware for it just now.")
PREEMPTING = Wait("Preempting", "Its place is reserved. Waiting for the jobs there to save and halt.")
NO_ROOM, TOO_LARGE = "NoRoom", "TooLarge"
HELD_BY_OTHERS = Wait(NO_ROOM, "The only nodes that it can use are busy with other virtual clusters' jobs.")
# The reasons that come with a position.
IN_LINE = (NO_ROOM, BEHIND.reason, NOTHING_IDLE.reason)


def no_room(request: Request) -> Wait:
    wanted = " and for ".join(map(_describe, request.groups))
    return Wait(NO_ROOM, f"Next in line. Waiting for room in {request.terms.vc} for {wanted}.")


def too_large(request: Request, options: list[list[Option]], layout: Layout) -> Wait:
    if (vc := request.terms.vc) not in layout.virtual_clusters:
        known = ", ".join(layout.virtual_clusters)
        return Wait("UnknownVirtualCluster", f"There is no virtual cluster {vc!r}. There are: {known}.")
    group = next(group for group, ways in zip(request.groups, options, strict=True) if not ways)
    return Wait(
        TOO_LARGE,
        f"{_describe(group)} would not fit just now even with no other job running. Nodes are down, cordoned or "
        "taken by other pods, or do not match its node selector and tolerations. It holds up nobody meanwhile.",
    )


def _describe(group: Group) -> str:
    return " and ".join(f"{demand.least} {demand.role} task(s) of {_size(demand)}" for demand in group)


def _size(demand: Demand) -> str:
    gpus, cpu, memory = demand.size
    others = sorted(demand.amounts.keys() - {GPU, "cpu", "memory", "pods"})
    where = f" in {demand.pin}" if demand.pin else f" of {demand.sku}" if demand.sku else ""
    return ", ".join([str(Size(gpus, cpu / UNIT, memory / UNIT)), *others]) + where
