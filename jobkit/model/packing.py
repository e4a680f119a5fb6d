"""Exact bin packing, for gangs whose tasks differ in size."""

from collections import Counter
from collections.abc import Iterable, Mapping

MAX_DEAD_ENDS = 5000


def pack(tasks: Iterable[int], bins: Mapping[int, int]) -> list[int] | None:
    """For each task, largest first, how much is free in the bin to put it in. `bins` counts bins by size."""
    sizes, free = sorted(tasks, reverse=True), Counter(bins)
    spare = sum(size * count for size, count in free.items()) - sum(sizes)
    dead_ends: set[tuple[int, frozenset[tuple[int, int]]]] = set()
    chosen: list[int] = []
    tried = 0
    while len(chosen) < len(sizes):
        task, state = sizes[len(chosen)], (len(chosen), frozenset((+free).items()))
        wasted = sum(size * count for size, count in free.items() if size < sizes[-1])
        hopeless = wasted > spare or state in dead_ends
        fit = min((size for size, count in free.items() if count and size >= task and size > tried), default=0)
        if fit and not hopeless:
            free.update({fit: -1, fit - task: 1})
            chosen.append(fit)
            tried = 0
            continue
        dead_ends.add(state)
        if not chosen or len(dead_ends) > MAX_DEAD_ENDS:
            return None
        tried = chosen.pop()
        free.update({tried: 1, tried - sizes[len(chosen)]: -1})
    return chosen
