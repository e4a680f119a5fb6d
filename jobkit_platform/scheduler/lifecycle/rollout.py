"""Keeps a model server at its wanted version and size. A replica goes only once its successor is ready."""

from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.status import Phase
from jobkit_platform.scheduler.lifecycle.tasks import LIVE, State

MAX_LAST_LINES = 1500


class Rollout:
    """Edits `status` in place. A release is a version and its settings; status.serving.live last worked."""

    def __init__(self, job: Job, status: Json) -> None:
        self._status, self._role = status, next(iter(job.roles))
        self._asked = {key: job.spec["serving"][key] for key in ("version", "model", "public")}
        self._replicas = job.spec["serving"]["replicas"]
        self._state: Json = status.setdefault("serving", {})
        if self._state.get("failed", {}).get("version") != self._asked["version"]:
            self._state.pop("failed", None)

    @property
    def has_worked(self) -> bool:
        return "live" in self._state

    @property
    def _wanted(self) -> Json:
        release: Json = self._state["live"] if "failed" in self._state else self._asked
        return release

    def open(self) -> None:
        for task in self._status["tasks"]:
            task["release"] = self._wanted
        self._state["nextIndex"] = len(self._status["tasks"])

    def advance(self) -> None:
        for task in self._status["tasks"]:
            if task["release"] == self._wanted and task.get("ready"):
                self._state["live"] = self._wanted
            elif (
                task["release"] == self._asked != self._state.get("live", self._asked) and task["state"] == State.FAILED
            ):
                last_lines = task.get("lastLines", "")[-MAX_LAST_LINES:]
                self._state["failed"] = {"version": self._asked["version"], "message": task.get("message", "failed")}
                self._state["failed"]["lastLines"] = last_lines
        staying = [task for task in self._status["tasks"] if not task.get("retiring")]
        current = sorted((task for task in staying if task["release"] == self._wanted), key=_usefulness, reverse=True)
        older = [task for task in staying if task["release"] != self._wanted and task.get("ready")]
        stand_ins = max(0, self._replicas - sum(bool(task.get("ready")) for task in current))
        kept = current[: self._replicas] + older[:stand_ins]
        for task in staying:
            if task not in kept:
                task["retiring"] = True
        tasks = self._status["tasks"] = [it for it in self._status["tasks"] if it in kept or it["state"] in LIVE]
        # One spare at a time. An index is never reused, since logs and leases go by it.
        for _ in range(min(self._replicas - len(current), self._replicas + 1 - len(tasks))):
            new = {"role": self._role, "index": self._state["nextIndex"], "state": State.WAITING}
            tasks.append(new | {"release": self._wanted})
            self._state["nextIndex"] += 1

    def progress(self) -> tuple[Phase, str, str] | None:
        """None while the usual account of a job that is starting says more."""
        tasks, version = self._status["tasks"], self._asked["version"]
        ready = [task["release"]["version"] for task in tasks if task.get("ready") and not task.get("retiring")]
        if not ready:
            loading = all(task["state"] == State.RUNNING for task in tasks)
            return (Phase.STARTING, "Loading", f"Loading version {self._wanted['version']}.") if loading else None
        if failed := self._state.get("failed"):
            message = f"Version {version} {failed['message']}, so version {self._wanted['version']} is still served."
            return Phase.RUNNING, "UpdateFailed", message
        if ready == [version] * self._replicas and len(tasks) == len(ready):
            return Phase.RUNNING, "Serving", f"Serving version {version} from {len(ready)} replica(s)."
        done = f"{ready.count(version)} of {self._replicas} replica(s) serve version {version}."
        if any(task["state"] == State.WAITING for task in tasks):
            return Phase.RUNNING, "WaitingForRoom", f"{done} The next waits for room for one more replica."
        return Phase.RUNNING, "Updating", done


def _usefulness(task: Json) -> tuple[bool, bool]:
    return bool(task.get("ready")), task["state"] in LIVE
