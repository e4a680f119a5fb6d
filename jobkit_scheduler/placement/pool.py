"""The allocator: one pool of nodes, in which a group of tasks is placed whole or not at all."""

from collections import Counter, defaultdict

from jobkit.model import GPU
from jobkit_scheduler.placement.needs import Amounts, Demand, Group, Node

# Role -> the node of each task.
Placement = dict[str, list[str]]
Holding = list[tuple[str, Amounts]]


def _size(amounts: Amounts) -> tuple[int, int, int]:
    return amounts.get(GPU, 0), amounts.get("cpu", 0), amounts.get("memory", 0)


class Pool:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._held: dict[str, Holding] = {}
        self._used: defaultdict[str, Counter[str]] = defaultdict(Counter)
        # The part of that which no job holds, and which waiting will therefore not free.
        self._used_by_others: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def hold(self, owner: str, holding: Holding, is_job: bool = True) -> bool:
        """Replace all that `owner` holds. Returns whether that is a change."""
        earlier = self._held.pop(owner, [])
        for used in [self._used] if is_job else [self._used, self._used_by_others]:
            for node, amounts in earlier:
                used[node].subtract(amounts)
            for node, amounts in holding:
                used[node].update(amounts)
        if holding:
            self._held[owner] = holding
        return holding != earlier

    def find_room(self, group: Group) -> Placement | None:
        return self._pack(group, self._less(self._used))

    def could_ever_hold(self, group: Group) -> bool:
        return self._pack(group, self.room_without_jobs()) is not None

    def room_without_jobs(self) -> dict[str, Amounts]:
        return self._less(self._used_by_others)

    def _less(self, used: defaultdict[str, Counter[str]]) -> dict[str, Amounts]:
        return {
            node.name: {name: amount - used[node.name][name] for name, amount in node.capacity.items()}
            for node in self.nodes.values()
        }

    def _pack(self, group: Group, free: dict[str, Amounts]) -> Placement | None:
        largest_first = sorted(group, key=lambda demand: _size(demand.amounts), reverse=True)
        placement = {}
        for demand in largest_first:
            placement[demand.role] = self._take(demand, demand.least, free)
            if len(placement[demand.role]) < demand.least:
                return None
        for demand in largest_first:
            placement[demand.role] += self._take(demand, demand.most - demand.least, free)
        return placement

    def _take(self, demand: Demand, count: int, free: dict[str, Amounts]) -> list[str]:
        """Up to `count` tasks on as few nodes as will do, leaving the emptiest nodes for large tasks."""
        if not count:
            return []
        needed = {name: amount for name, amount in demand.amounts.items() if amount > 0}
        slots = {
            node: min(room.get(name, 0) // amount for name, amount in needed.items())
            for node, room in sorted(free.items(), key=lambda item: (_size(item[1]), item[0]))
            if demand.accepts(self.nodes[node])
        }
        slots = {node: number for node, number in slots.items() if number > 0}
        taken: list[str] = []
        while slots and (left := count - len(taken)):
            node = next((n for n in slots if slots[n] >= left), None) or max(slots, key=slots.__getitem__)
            number = min(slots.pop(node), left)
            taken += [node] * number
            for name, amount in needed.items():
                free[node][name] -= amount * number
        return taken
