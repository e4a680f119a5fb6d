"""How many bytes each user keeps in etcd, and who must add no more."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from jobkit.model import Json
from jobkit_platform.common.etcd import MIB, STATUS_BYTES_PER_TASK

JOBS, CONFIG_MAPS, SECRETS = "jobs", "ConfigMaps", "Secrets"
# The API server has etcd drop old versions every five minutes, and spares those of the last five.
HISTORY_SECONDS = 600
# A job that has run also has a Service, its endpoints and a status.
JOB_OVERHEAD_BYTES = 4096
# A user may have a third of what is free. So one alone gets a quarter of the room, and all together never fill it.
SHARE_OF_FREE = 1 / 3
REMEDIES = {
    JOBS: "Remove finished jobs with `jobkit rm`, which keeps their files",
    CONFIG_MAPS: "Delete some with `kubectl delete configmap NAME`, and put large data on your volume with `jobkit cp`",
    SECRETS: "Delete some with `kubectl delete secret NAME`, or remove the jobs that they belong to with `jobkit rm`",
}


class Entry(NamedTuple):
    namespace: str
    kind: str
    size: int
    # Of what the user has written, so that the scheduler's own writes are not held against them.
    fingerprint: int


def entry(kind: str, resource: Json) -> Entry:
    metadata = resource["metadata"]
    given = {key: value for key, value in resource.items() if key not in ("apiVersion", "kind", "metadata", "status")}
    text = _compact(
        [given, {key: it for key, it in metadata.items() if key not in ("resourceVersion", "managedFields")}]
    )
    status = len(_compact(resource.get("status", {})))
    if kind == JOBS:  # Its status is charged in advance, since nothing can refuse it later.
        tasks = sum(role["replicas"] for role in resource["spec"].get("roles", ()))
        status = max(status, JOB_OVERHEAD_BYTES + tasks * STATUS_BYTES_PER_TASK)
    size = len(text) + status + len(_compact(metadata.get("managedFields", ())))
    return Entry(metadata["namespace"], kind, size, hash(text))


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


class QuotaLedger:
    """`room` bounds the bytes that all users keep, and also the bytes of their old versions."""

    def __init__(self, room: int, clock: Callable[[], float]) -> None:
        self._room, self._clock = room, clock
        self._entries: dict[str, Entry] = {}
        self._kept: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._replaced: Counter[str] = Counter()
        self._history: deque[tuple[float, Entry]] = deque()

    def record(self, uid: str, new: Entry | None) -> None:
        if old := self._entries.pop(uid, None):
            self._kept[old.namespace][old.kind] -= old.size
            if not new or new.fingerprint != old.fingerprint:
                self._history.append((self._clock() + HISTORY_SECONDS, old))
                self._replaced[old.namespace] += old.size
        if new:
            self._entries[uid] = new
            self._kept[new.namespace][new.kind] += new.size

    def refusals(self) -> dict[str, str]:
        """Return what to tell the user of each namespace that is full."""
        while self._history and self._history[0][0] <= self._clock():
            _, expired = self._history.popleft()
            self._replaced[expired.namespace] -= expired.size
        found = {
            namespace: f"You have replaced or deleted {_mib(self._replaced[namespace])} of jobs, ConfigMaps and "
            "Secrets in ten minutes, and the cluster's database still holds the old versions. Try again in ten "
            "minutes, and keep data that changes often on your volume."
            for namespace in self._over_share(self._replaced)
        }
        totals = Counter({namespace: kinds.total() for namespace, kinds in self._kept.items()})
        for namespace in self._over_share(totals):
            ((kind, size),) = self._kept[namespace].most_common(1)
            found[namespace] = (
                f"You have used up your share of the cluster's database: {_mib(totals[namespace])}, of which your "
                f"{kind} take {_mib(size)}. {REMEDIES[kind]}."
            )
        return found

    def _over_share(self, used: Counter[str]) -> list[str]:
        share = (self._room - used.total()) * SHARE_OF_FREE
        return [namespace for namespace, size in used.items() if size and size >= share]


def _mib(size: int) -> str:
    return f"{round(size / MIB)} MiB"
