"""Keeps a model server at its wanted version and size. A replica goes only once its successor is ready."""

from jobkit.model.spec import ServingSpec
from jobkit.model.status import (
    LIVE,
    FailedVersion,
    JobStatus,
    ModelVersion,
    Phase,
    ServingStatus,
    TaskState,
    TaskStatus,
)

MAX_LAST_LINES = 1500


class Rollout:
    """It edits `status` in place."""

    def __init__(self, role: str, serving: ServingSpec, status: JobStatus) -> None:
        self._status, self._role, self._replicas = status, role, serving.replicas
        self._asked = ModelVersion(serving.version, serving.model, serving.public)
        self._state = status.serving = status.serving or ServingStatus()
        if self._state.failed and self._state.failed.version != serving.version:
            self._state.failed = None

    @property
    def has_worked(self) -> bool:
        return self._state.live is not None

    @property
    def _wanted(self) -> ModelVersion:
        return self._state.live if self._state.failed and self._state.live else self._asked

    def open(self) -> None:
        for task in self._status.tasks:
            task.release = self._wanted
        self._state.next_index = len(self._status.tasks)

    def advance(self) -> None:
        state = self._state
        for task in self._status.tasks:
            if task.release == self._wanted and task.ready:
                state.live = self._wanted
            elif task.release == self._asked != (state.live or self._asked) and task.state == TaskState.FAILED:
                last_lines = task.last_lines[-MAX_LAST_LINES:]
                state.failed = FailedVersion(self._asked.version, task.message or "failed", last_lines)
        staying = [task for task in self._status.tasks if not task.retiring]
        current = sorted((task for task in staying if task.release == self._wanted), key=_usefulness, reverse=True)
        older = [task for task in staying if task.release != self._wanted and task.ready]
        stand_ins = max(0, self._replicas - sum(task.ready for task in current))
        kept = current[: self._replicas] + older[:stand_ins]
        for task in staying:
            task.retiring = task not in kept
        tasks = self._status.tasks = [task for task in self._status.tasks if task in kept or task.state in LIVE]
        # There is one spare at a time. An index is never reused, since logs and leases go by it.
        for _ in range(min(self._replicas - len(current), self._replicas + 1 - len(tasks))):
            tasks.append(TaskStatus(self._role, state.next_index, TaskState.WAITING, release=self._wanted))
            state.next_index += 1

    def progress(self) -> tuple[Phase, str, str] | None:
        """Return the phase, the reason and the message, or None while those of a starting job say more."""
        tasks, version = self._status.tasks, self._asked.version
        ready = [task.release.version for task in tasks if task.release and task.ready and not task.retiring]
        if not ready:
            loading = all(task.state == TaskState.RUNNING for task in tasks)
            return (Phase.STARTING, "Loading", f"Loading version {self._wanted.version}.") if loading else None
        if failed := self._state.failed:
            message = f"Version {version} {failed.message}, so version {self._wanted.version} is still served."
            return Phase.RUNNING, "UpdateFailed", message
        if ready == [version] * self._replicas and len(tasks) == len(ready):
            return Phase.RUNNING, "Serving", f"Serving version {version} from {len(ready)} replica(s)."
        done = f"{ready.count(version)} of {self._replicas} replica(s) serve version {version}."
        if any(task.state == TaskState.WAITING for task in tasks):
            return Phase.RUNNING, "WaitingForRoom", f"{done} The next waits for room for one more replica."
        return Phase.RUNNING, "Updating", done


def _usefulness(task: TaskStatus) -> tuple[bool, bool]:
    return task.ready, task.state in LIVE
