"""Describes jobs, and each element of an array, in Slurm's terms."""

import getpass
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from jobkit.client import Client, Job, Phase
from jobkit.model import GIVEN_NAME
from jobkit.model.array import Elements, parse_indexes
from jobkit.model.quantities import container_requests, seconds
from jobkit.model.slurm import Given, UsageError, fold_hosts
from jobkit.model.status import FINISHED, PLACED

CODES = {
    "PENDING": "PD",
    "RUNNING": "R",
    "COMPLETING": "CG",
    "COMPLETED": "CD",
    "FAILED": "F",
    "CANCELLED": "CA",
    "TIMEOUT": "TO",
    "OUT_OF_MEMORY": "OOM",
}
# A halted job is pending, as a held one is, so that a program which polls it goes on waiting.
STATES = {
    Phase.RUNNING: "RUNNING",
    Phase.HALTING: "COMPLETING",
    Phase.SUCCEEDED: "COMPLETED",
    Phase.KILLED: "CANCELLED",
}
OTHER_STATES = ("SUSPENDED", "S", "CONFIGURING", "CF", "PREEMPTED", "PR", "NODE_FAIL", "NF", "REQUEUED", "RQ")
FAILURES = {"TimeLimit": "TIMEOUT", "OutOfMemory": "OUT_OF_MEMORY", "DependencyFailed": "CANCELLED"}


@dataclass(frozen=True)
class Record:
    job: Job
    index: int | None
    phase: Phase
    reason: str
    run_seconds: int
    exit_code: int

    @property
    def id(self) -> str:
        return str(self.job.number) + ("" if self.index is None else f"_{self.index}")

    @property
    def raw_id(self) -> int:
        return self.job.number + (0 if self.index is None else self.index + 1)

    @property
    def name(self) -> str:
        return self.job.metadata.annotations.get(GIVEN_NAME, self.job.name)

    @property
    def user(self) -> str:
        return self.job.namespace.removeprefix("user-")

    @property
    def state(self) -> str:
        return FAILURES.get(self.reason, "FAILED") if self.phase == Phase.FAILED else STATES.get(self.phase, "PENDING")

    @property
    def has_ended(self) -> bool:
        return self.phase in FINISHED

    @property
    def why(self) -> str:
        if self.state != "PENDING":
            return "None"
        if self.phase == Phase.HALTED:
            return "JobHeldUser"
        if self.reason == "WaitingForTurn" and (array := self.job.spec.array) and array.at_once:
            return "JobArrayTaskLimit"
        return "Dependency" if self.reason == "WaitingForJobs" else "Resources"

    @property
    def nodes(self) -> int:
        return sum(role.replicas for role in self.job.spec.roles)

    @property
    def cpus(self) -> int:
        return sum(it.replicas * max(1, int(container_requests(it.main).get("cpu", 1))) for it in self.job.spec.roles)

    @property
    def hosts(self) -> str:
        """These are the names that the job itself sees."""
        names = (f"{role.name}-{index}" for role in self.job.spec.roles for index in range(role.replicas))
        return "" if self.state == "PENDING" else fold_hosts(names)


def records_of(job: Job) -> Iterator[Record]:
    status = job.status
    if not job.spec.array:
        running = (
            time.time() - seconds(status.attempts[-1].started_at) if job.phase in PLACED and status.attempts else 0
        )
        code = next((task.exit_code for task in status.tasks if task.exit_code and task.state == "Failed"), 0)
        yield Record(job, None, job.phase, status.reason, status.run_seconds + max(0, int(running)), code)
        return
    codes = {it.index: it.task.exit_code for it in status.array.failures} if status.array else {}
    for index, group in Elements.of(job).states.items():
        # An array can end as a whole before an element has started.
        phase, reason = (
            (job.phase, status.reason) if job.finished and group.phase not in FINISHED else (group.phase, group.reason)
        )
        yield Record(job, index, phase, reason, group.run_seconds, codes.get(index) or int(phase == Phase.FAILED))


def _is_named(record: Record, wanted: str) -> bool:
    whole, _, indexes = wanted.partition(".")[0].partition("_")
    if not indexes:
        return whole in (str(record.job.number), str(record.raw_id), record.job.name)
    return whole == str(record.job.number) and record.index in parse_indexes(indexes.strip("[]"))


def own_names(client: Client) -> set[str]:
    """Scripts say `-u $USER`, which is the name on this machine."""
    return {client.api.namespace.removeprefix("user-"), getpass.getuser()}


def select(client: Client, given: dict[str, list[str]]) -> list[Record]:
    """Return those that fit `jobs`, `name`, `states` and `partition`."""
    if "user" in given and not own_names(client) & set(given["user"]):
        raise UsageError(f"you can see only your own jobs, and you are {client.api.namespace.removeprefix('user-')}")
    states = [state.upper() for state in given.get("states", []) if state.lower() != "all"]
    if unknown := set(states) - {*CODES, *CODES.values(), *OTHER_STATES}:
        raise UsageError(f"{min(unknown)} is not a state. The states are {', '.join(CODES)}")
    return [
        record
        for job in client.jobs()
        for record in records_of(job)
        if any(_is_named(record, wanted) for wanted in given.get("jobs", [record.job.name]))
        and record.name in given.get("name", [record.name])
        and job.spec.virtual_cluster in given.get("partition", [job.spec.virtual_cluster])
        and (not states or {record.state, CODES[record.state]} & set(states))
    ]


def lists(given: list[Given]) -> dict[str, list[str]]:
    """Each option may be repeated, and may hold a comma list."""
    found: dict[str, list[str]] = {}
    for name, value, _ in given:
        found.setdefault(name, []).extend(re.findall(r"(?:[^,\[]|\[[^\]]*\])+", value))
    return found
