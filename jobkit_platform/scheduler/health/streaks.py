"""Suspects a node on which one job after another fails, whoever they belong to."""

from collections import defaultdict

from jobkit.model.advice import blamed_task
from jobkit.model.health import Fault, Response
from jobkit.model.job import Job
from jobkit.model.quantities import seconds
from jobkit.model.reports import DAY
from jobkit.model.status import Phase

JOBS, USERS = 4, 2
JOBS_OWN = ("OutOfMemory", "TimeLimit", "ImagePull", "InvalidTemplate", "Evicted", "DeadlineExceeded")
# Of the causes that the supervisor finds in a log, only these can lie with the host.
HOSTS_CAUSES = ("", "NoCuda", "NoFabric")
FIX = "Read those jobs' logs, and the host's `journalctl -k`."


class Streaks:
    """It is rebuilt from the jobs' statuses at each start."""

    def __init__(self) -> None:
        self._succeeded_at: dict[str, float] = {}
        # Node -> job -> when it failed, and whose it was.
        self._failures: defaultdict[str, dict[str, tuple[float, str]]] = defaultdict(dict)

    def observe(self, job: Job) -> set[str]:
        """Return the nodes of which that says something new."""
        if not job.status.finished_at:
            return set()
        when = seconds(job.status.finished_at)
        if job.phase == Phase.SUCCEEDED:
            nodes = {task.node for task in job.status.tasks if task.node}
            self._succeeded_at |= {node: max(when, self._succeeded_at.get(node, 0)) for node in nodes}
            return nodes & self._failures.keys()
        task = blamed_task(job) if job.phase == Phase.FAILED and job.status.reason not in JOBS_OWN else None
        if not task or task.cause not in HOSTS_CAUSES:
            return set()
        # The elements of an array run one program, and count as one job.
        self._failures[task.node][job.spec.element.folder if job.spec.element else job.uid] = when, job.user
        return {task.node}

    def faults(self, node: str, since: float, now: float) -> list[Fault]:
        oldest = max(since, now - DAY, self._succeeded_at.get(node, 0))
        if not (recent := {job: it for job, it in self._failures.pop(node, {}).items() if it[0] > oldest}):
            return []
        self._failures[node] = recent
        if len(recent) < JOBS or len({user for _, user in recent.values()}) < USERS:
            return []
        message = f"At least {JOBS} jobs of {USERS} users have failed on it, and none has succeeded between."
        return [
            Fault("failures", Response.SUSPECT, message, FIX, max(when for when, _ in recent.values()), passes=True)
        ]
