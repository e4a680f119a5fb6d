"""Whether a job could ever fit its virtual cluster, judged alike at submit and in the scheduler."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from jobkit.model import GPU, Json
from jobkit.model.job import Job
from jobkit.model.layout import AMD_GPU, Cell, Layout, Machine
from jobkit.model.packing import pack
from jobkit.model.quantities import Size, container_requests
from jobkit.model.spec import RoleSpec

# What a task without GPUs reserves by default. A larger request was the user's own choice, and is kept.
LEAST = {"cpu": 1, "memory": 1 << 30}


def pod_requests(pod_spec: Json) -> dict[str, Decimal]:
    """As Kubernetes adds them up: sidecars run beside the containers, other init containers before them."""
    running: defaultdict[str, Decimal] = defaultdict(Decimal)
    peak: defaultdict[str, Decimal] = defaultdict(Decimal)
    early = [(each, each.get("restartPolicy") == "Always") for each in pod_spec.get("initContainers") or []]
    for container, stays in [*early, *((each, True) for each in pod_spec["containers"])]:
        for name, amount in container_requests(container).items():
            peak[name] = max(peak[name], running[name] + amount)
            running[name] += amount * stays
    return dict(peak)


@dataclass(frozen=True, order=True)
class Slot:
    """What a virtual cluster can have of one node."""

    size: Size
    sku: str = ""
    pin: str = ""


class Shapes:
    def __init__(self, layout: Layout, machines: Iterable[Machine]) -> None:
        self._layout, self._machines = layout, {machine.name: machine for machine in machines}
        self._leaves = layout.leaves_by_node()
        self._owned: defaultdict[str, Counter[Slot]] = defaultdict(Counter)
        for grant in layout.grants:
            chain = layout.chains[grant.chain]
            cells = chain.at(grant.depth)
            best = max(self._slot(part, chain.sku) for cell in cells for part in cell.parts())
            self._owned[grant.vc][best] += grant.count * len(list(cells[0].parts()))
        for pin, (sku, cell) in layout.pinned_cells().items():
            self._owned[layout.pins[pin]].update(replace(self._slot(part, sku), pin=pin) for part in cell.parts())
        self._nodes = Counter(Slot(Size(0, m.cpu, m.memory)) for m in self._machines.values())
        self._lent = Counter(
            Slot(Size(count * layout.skus[sku].gpu, *self._room(node)), sku)
            for node, leaves in self._leaves.items()
            for sku, count in leaves.items()
        )

    def _room(self, node: str) -> tuple[float, float]:
        machine = self._machines.get(node)
        return (machine.cpu, machine.memory) if machine else (math.inf, math.inf)

    def _slot(self, part: Cell, name: str) -> Slot:
        sku, on_node = self._layout.skus[name], self._leaves[part.node].total()
        return Slot(Size(part.leaves * sku.gpu, *sku.allowance(part.leaves, on_node, *self._room(part.node))), name)

    def owned(self, vc: str) -> Mapping[Slot, int]:
        return self._owned.get(vc, {})

    def why_never(self, job: Job) -> str | None:
        """Health, node selectors and other people's pods are left aside: those can change."""
        vc, borrows = job.spec.virtual_cluster, job.spec.priority < 0
        if vc not in self._layout.virtual_clusters:
            return f"There is no virtual cluster {vc!r}. Choose from: {', '.join(self._layout.virtual_clusters)}."
        place = "the cluster" if borrows else f"the virtual cluster {vc}"
        gangs: defaultdict[tuple[str, frozenset[tuple[Slot, int]]], list[int]] = defaultdict(list)
        for name, role in job.roles.items():
            asked = pod_requests(role.pod)
            # A task that gets its GPUs' share of a resource fits wherever those GPUs do, unless it asks for much more.
            given = {it for it in role.share if asked.get(GPU) and asked.get(it, 0) <= LEAST.get(it, 0)}
            task = Size(*(0 if it in given else float(asked.get(it, 0)) for it in (GPU, "cpu", "memory")))
            if asked.get(AMD_GPU):
                return f"{name} asks for {AMD_GPU}, but AMD GPUs are not supported yet. Ask for {GPU}."
            if problem := self._unknown_name(vc, borrows, role):
                return problem
            count = (role.min_replicas or role.replicas) if role.gang else 1
            slots = self._slots_for(vc, borrows, role, task)
            if (most := sum(number * slot.size.holds(task) for slot, number in slots.items())) < count:
                wanted = f"{count} {name} task(s) of {task} can never fit {place}."
                return f"{wanted} {self._largest(slots, task, most)}{self._elsewhere(vc, borrows, role, task)}"
            if task.gpus and role.gang:
                gangs[role.group, frozenset(slots.items())] += [int(task.gpus)] * count
        for (_, shared), tasks in gangs.items():
            sizes = Counter(int(slot.size.gpus) for slot, number in shared for _ in range(number))
            if len(set(tasks)) * len(tasks) > 1 and pack(tasks, sizes) is None:
                return (
                    f"Tasks of {_tally(Counter(tasks))} GPUs can never fit {place} together: the most that it has "
                    f"is {_tally(sizes)} GPUs, each on one node. Ask for fewer, or put the roles in separate groups."
                )
        return None

    def _unknown_name(self, vc: str, borrows: bool, role: RoleSpec) -> str | None:
        sku, pin = role.sku, role.pinned_cell
        pins = {slot.pin: slot.sku for slot in self.owned(vc) if slot.pin}
        skus = sorted(self._layout.skus if borrows else {slot.sku for slot in self.owned(vc)})
        if pin and borrows:
            return f"A borrowing job cannot use the pinned cell {pin}. Drop the pin, or give a priority of 0 or more."
        if pin and pin not in pins:
            return f"{vc} has no pinned cell {pin!r}. It has: {', '.join(pins) or 'none'}."
        if sku and sku not in ([pins[pin]] if pin else skus):
            owner = f"The pinned cell {pin}" if pin else "The cluster" if borrows else vc
            return f"{owner} has no SKU {sku!r}. It has: {pins.get(pin or '') or ', '.join(skus) or 'none'}."
        return None

    def _slots_for(self, vc: str, borrows: bool, role: RoleSpec, task: Size) -> Mapping[Slot, int]:
        sku, pin = role.sku, role.pinned_cell or ""
        slots = {
            slot: number
            for slot, number in (self._lent if borrows else self.owned(vc)).items()
            if slot.pin == pin and sku in (None, "", slot.sku) and (pin or bool(slot.size.gpus) == bool(task.gpus))
        }
        # A task without GPUs takes cells only where its virtual cluster has cells of CPUs.
        return slots if task.gpus or (slots and not borrows) else self._nodes

    @staticmethod
    def _largest(slots: Mapping[Slot, int], task: Size, most: int) -> str:
        if most:
            return f"At most {most} of that size would: ask for fewer, or for smaller ones."
        if not slots:
            return "It has no GPUs for this job." if task.gpus else "There are no nodes."
        largest = max(slots)
        kind = f" ({largest.sku})" if largest.sku else ""
        return f"The largest shape that would is {slots[largest]} task(s) of {largest.size}{kind}."

    def _elsewhere(self, vc: str, borrows: bool, role: RoleSpec, task: Size) -> str:
        if borrows or not task.gpus:
            return ""
        pins = sorted({slot.pin for slot in self.owned(vc) if slot.pin and slot.size.holds(task)})
        if pins and not role.pinned_cell:
            return f" Its pinned cells serve only jobs that name them: --pinned-cell {pins[0]}."
        if len(self._layout.virtual_clusters) > 1:
            return " See `jobkit vc ls` for another --vc, or borrow idle GPUs with --opportunistic."
        return ""


def _tally(sizes: Mapping[int, int]) -> str:
    return " + ".join(f"{count} x {size}" for size, count in sorted(sizes.items(), reverse=True))
