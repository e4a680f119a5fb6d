"""One attempt: from the first placed task until the last pod is gone."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from jobkit.model import Json
from jobkit.model.advice import BY_CAUSE
from jobkit.model.job import Job, gpus_per_task, task_name
from jobkit.model.quantities import seconds, timestamp
from jobkit.model.status import Phase
from jobkit_platform.scheduler.lifecycle import limits, saves, verdict
from jobkit_platform.scheduler.lifecycle.rollout import Rollout
from jobkit_platform.scheduler.lifecycle.tasks import (
    INITIALIZING,
    KILLED_BEFORE,
    LIVE,
    OUTAGES,
    REGISTRY_AWAY,
    SUPERSEDED,
    TURNED_AWAY,
    Sighting,
    State,
    main_status,
    pod_name,
    sight,
)
from jobkit_platform.scheduler.placement.pool import Placement

MAX_ATTEMPTS_KEPT = 50
MAX_MESSAGE = 500
MAX_RESTART_DELAY = 60
FIRST_SIGNAL_CODE = 128
UNSCHEDULABLE_SECONDS = 60
# A missing mount looks just like a large image being pulled, so a silent wait gets this much longer.
SLOW_PULL_FACTOR = 6
# A registry's ways of saying that waiting will not help.
NO_SUCH_IMAGE = ("not found", "manifest unknown", "invalid reference", "repository does not exist")
NO_ANSWER = re.compile(
    r"connection re(fused|set)|timeout|deadline exceeded|no route to host|unreachable|: (429|50\d|EOF)"
)


@dataclass(frozen=True)
class Facts:
    """All that the next status depends on, beside the job itself."""

    now: float
    pods: dict[str, Json] = field(default_factory=dict)
    lost_nodes: frozenset[str] = frozenset()
    # Pod name -> why the API server would not create it.
    refusals: dict[str, str] = field(default_factory=dict)
    # The jobs named in spec.after that exist.
    predecessors: dict[str, Job] = field(default_factory=dict)
    start_timeout: float = 600


class Attempt:
    """Edits `status` in place."""

    def __init__(self, job: Job, status: Json, facts: Facts) -> None:
        self._job, self._status, self._facts = job, status, facts
        self._roles = job.roles
        self._rollout = Rollout(job, status) if "serving" in job.spec else None
        # Times at which the status changes with no event.
        self.deadlines: list[float] = []
        self._restarts_left = math.inf

    @property
    def tasks(self) -> list[Json]:
        tasks: list[Json] = self._status["tasks"]
        return tasks

    @property
    def record(self) -> Json:
        record: Json = self._status["attempts"][-1]
        return record

    def open(self) -> None:
        status = self._status
        status["attempt"] += 1
        record = {"number": status["attempt"], "startedAt": timestamp(self._facts.now)}
        if "timeLimitSeconds" in self._job.spec:
            record["promisedGraceSeconds"] = self._job.spec["haltGraceSeconds"]
        status["attempts"] = [*status.get("attempts", []), record][-MAX_ATTEMPTS_KEPT:]
        status["tasks"] = [
            {"role": name, "index": index, "state": State.WAITING}
            for name, role in self._roles.items()
            for index in range(role["replicas"])
        ]
        status.pop("warnings", None)
        if self._rollout:
            self._rollout.open()

    def place(self, placement: Placement) -> None:
        nodes = {role: iter(names) for role, names in placement.items()}
        kept = []
        for task in self.tasks:
            if task["state"] == State.WAITING and task["role"] in nodes:
                if node := next(nodes[task["role"]], None):
                    task.update(state=State.PENDING, node=node, placedAt=timestamp(self._facts.now))
                elif self._roles[task["role"]]["gang"]:
                    continue  # the role runs at a size between its bounds
            kept.append(task)
        self._status["tasks"] = kept

    def observe(self) -> None:
        for task in self.tasks:
            if task["state"] in LIVE:
                self._apply(task, self._sight(task))
        if not self._status.get("stopping") and "succeededAt" not in self.record:
            if self._rollout:
                self._rollout.advance()
            failures = sum(task.get("failures", 0) for task in self.tasks)
            self._restarts_left = self._job.spec.get("maxTotalRestarts", math.inf) - failures
            for task in self.tasks:
                self._restart_if_due(task)
        limits.trim(self.tasks)

    def _sight(self, task: Json) -> Sighting:
        name = pod_name(self._job, self._status["attempt"], task)
        pod = self._facts.pods.get(name)
        sighting = sight(pod) if pod else Sighting(State.PENDING)
        if sighting.state not in LIVE:
            return sighting
        if task["node"] in self._facts.lost_nodes:
            return Sighting(State.LOST, message=f"its host {task['node']} stopped answering")
        if pod:
            self._pin_image(task, pod)
        elif task["state"] == State.RUNNING:
            return Sighting(State.LOST, message="its pod was removed by force")
        elif self._status.get("stopping") or task.get("retiring"):
            return Sighting(State.STOPPED)
        elif name in self._facts.refusals:
            return Sighting(State.FAILED, "InvalidTemplate", f"was refused: {self._facts.refusals[name]}")
        return self._give_up_if_stuck(task, sighting)

    def _give_up_if_stuck(self, task: Json, sighting: Sighting) -> Sighting:
        """A task that cannot start must not hold its gang's hardware for ever."""
        if sighting.state != State.PENDING or sighting.reason == INITIALIZING or self._status.get("stopping"):
            return sighting
        # The time that its init containers took, or a long pull before its first error, is not held against it.
        if task.get("reason") == INITIALIZING or (sighting.reason == "ImagePull" and "stuckSince" not in task):
            task["stuckSince"] = timestamp(self._facts.now)
        patience = self._facts.start_timeout
        ending = Sighting(State.FAILED, sighting.reason, f"could not start: {sighting.message}")
        if sighting.reason == "Unschedulable":  # its node was cordoned or filled after the placement
            patience, ending = UNSCHEDULABLE_SECONDS, Sighting(State.STOPPED, TURNED_AWAY, sighting.message)
        elif sighting.reason == "ImagePull" and any(text in sighting.message for text in NO_SUCH_IMAGE):
            patience = 0
        elif sighting.reason == "ImagePull" and NO_ANSWER.search(sighting.message) and self._is_pinned(task):
            ending = Sighting(State.STOPPED, REGISTRY_AWAY, f"its registry does not answer: {sighting.message}")
        elif not sighting.reason:
            patience *= SLOW_PULL_FACTOR
            message = f"was not started by {task['node']} in {patience:g} s; see `kubectl get events`"
            ending = Sighting(State.FAILED, "StartTimeout", message)
        deadline = seconds(task.get("stuckSince") or task["placedAt"]) + patience
        if self._facts.now >= deadline:
            return ending
        self.deadlines.append(deadline)
        return sighting

    def _is_pinned(self, task: Json) -> bool:
        return "@" in self._status["images"][task["role"]]["image"]

    def _pin_image(self, task: Json, pod: Json) -> None:
        """An image that was not looked up in its registry is pinned to what the first node pulled."""
        pulled = main_status(pod).get("imageID", "")
        image = self._status["images"][task["role"]]
        if "@" not in image["image"] and "@" in pulled and "/import-" not in pulled:
            image["image"] = pulled.removeprefix("docker-pullable://")

    def _apply(self, task: Json, sighting: Sighting) -> None:
        report = sighting.report or {}
        details = {
            "reason": sighting.reason,
            "message": sighting.message[:MAX_MESSAGE].rstrip("."),
            "exitCode": sighting.exit_code,
        }
        task["state"] = sighting.state
        if sighting.state != State.PENDING:
            task.pop("stuckSince", None)
        if self._rollout:
            task["ready"] = sighting.ready
        for key, value in details.items():
            task.pop(key, None)
            if value not in ("", None):
                task[key] = value
        if sighting.state in LIVE:
            return
        task["endedAt"] = timestamp(self._facts.now)
        held = max(0, int(self._facts.now - seconds(task["placedAt"])))
        self._status["gpuSeconds"] += held * gpus_per_task(self._roles[task["role"]])
        if sighting.state == State.FAILED:
            task["lastLines"] = report.get("lastLines", "")
            task |= {"cause": report["cause"]} if report.get("cause") in BY_CAUSE else {}
        if sighting.state == State.LOST and self._status["attempt"] not in self._status.get("lostAttempts", []):
            self._status.setdefault("lostAttempts", []).append(self._status["attempt"])
        self.record.update({flag: True for flag in ("ran", "graceExpired") if report.get(flag)})
        saves.note(self.record, task, report, self._facts.now)

    def _restart_if_due(self, task: Json) -> None:
        role, now = self._roles[task["role"]], self._facts.now
        fresh: Json
        if task["state"] in (State.STOPPED, State.LOST) and not role["gang"]:
            if self._ends_the_attempt(task):
                return
            fresh = {"state": State.WAITING, "failures": task.get("failures", 0)}
        elif self._may_restart(task, role):
            failures = task.get("failures", 0) + 1
            fresh = {"state": State.PENDING, "failures": failures, "node": task["node"], "placedAt": timestamp(now)}
        elif task["state"] == State.FAILED and self._rollout and self._rollout.has_worked:
            # One replica that cannot start must not take down those that serve.
            fresh = {"state": State.WAITING, "failures": task.get("failures", 0) + 1}
        else:
            return
        self._restarts_left -= fresh["failures"] - task.get("failures", 0)
        restarts = task.get("restarts", 0)
        delay = min(2 ** min(restarts, 8) - 1, MAX_RESTART_DELAY)
        fresh |= {"role": task["role"], "index": task["index"], "restarts": restarts + 1}
        fresh |= {"release": task["release"]} if self._rollout else {}
        task.clear()
        task.update(fresh, notBefore=timestamp(now + delay))

    def _ends_the_attempt(self, stopped: Json) -> bool:
        """A task outside a gang is placed again by itself, unless only a new attempt can help, or none would lose."""
        if stopped.get("reason") == TURNED_AWAY and self._rollout and self._rollout.has_worked:
            return False  # a server that has worked never gives up
        if stopped.get("reason") in (TURNED_AWAY, *OUTAGES):
            return not any(task["state"] in (State.RUNNING, State.SUCCEEDED) for task in self.tasks)
        return stopped.get("reason") in (SUPERSEDED, KILLED_BEFORE)

    def _may_restart(self, task: Json, role: Json) -> bool:
        restarted = {
            "OnSignal": [State.FAILED] if task.get("exitCode", 0) >= FIRST_SIGNAL_CODE else [],
            "OnFailure": [State.FAILED],
            "Always": [State.FAILED, State.SUCCEEDED],
        }
        return (
            task["state"] in restarted.get(role["restartPolicy"], [])
            and (not self._rollout or self._rollout.has_worked)
            and self._restarts_left > 0
            and task.get("reason") not in ("InvalidTemplate", "ImagePull")
            and task.get("failures", 0) < role.get("maxRestarts", float("inf"))
        )

    def reason_to_stop(self) -> Json | None:
        job, spec = self._job, self._job.spec
        if finished := verdict.success(job, self.tasks):
            return None if self._lingers() else finished
        if spec["kill"]:
            return KILLED
        # An interruption comes first: the peers of an interrupted task fail through no fault of their own.
        interrupted = verdict.interruption(self.tasks) or self._pod_being_removed()
        if not interrupted and (failed := verdict.failure(job, self.tasks)):
            return failed
        if spec["suspend"]:
            return HALTED
        return interrupted or self._over_time_limit()

    def _lingers(self) -> bool:
        """Once success is certain, the other awaited tasks may have some time to end by themselves."""
        spec = self._job.spec
        at_work = any(task["state"] == State.RUNNING and self._roles[task["role"]]["awaited"] for task in self.tasks)
        if not spec.get("lingerSeconds") or not at_work or spec["suspend"] or spec["kill"]:
            return False
        deadline = seconds(self.record.setdefault("succeededAt", timestamp(self._facts.now))) + spec["lingerSeconds"]
        if self._facts.now >= deadline:
            return False
        self.deadlines.append(deadline)
        return True

    def _pod_being_removed(self) -> Json | None:
        """The rest of a gang must hear of a drain at once, to save together with the evicted task."""
        for task in self.tasks:
            pod = self._facts.pods.get(pod_name(self._job, self._status["attempt"], task))
            in_gang = task["state"] in LIVE and self._roles[task["role"]]["gang"]
            if pod and in_gang and "deletionTimestamp" in pod["metadata"]:
                return verdict.interruption([{**task, "state": State.STOPPED, "message": ""}])
        return None

    def _over_time_limit(self) -> Json | None:
        if limit := self._job.spec.get("timeLimitSeconds"):
            if self._facts.now >= self._time_is_up():
                return verdict.stop(Phase.FAILED, "TimeLimit", f"The job used up its time limit of {limit} s.")
            self.deadlines.append(self._time_is_up())
        return None

    def _time_is_up(self) -> float:
        return float(
            seconds(self.record["startedAt"]) + self._job.spec["timeLimitSeconds"] - self._status["runSeconds"]
        )

    def grace_cap(self) -> Json:
        """For status.stopping. The job may have passed others on the promise of its limit and its grace time."""
        if "promisedGraceSeconds" not in self.record or "timeLimitSeconds" not in self._job.spec:
            return {}
        most = self.record["promisedGraceSeconds"] + max(0, int(self._time_is_up() - self._facts.now))
        return {"graceSeconds": most} if most < self._job.spec["haltGraceSeconds"] else {}

    def progress(self) -> tuple[Phase, str, str]:
        if self._rollout and (standing := self._rollout.progress()):
            return standing
        states = Counter(task["state"] for task in self.tasks)
        if not states[State.PENDING] and not states[State.WAITING]:
            return (Phase.RUNNING, "Running", f"{states[State.RUNNING]} of {len(self.tasks)} tasks are running.")
        if stuck := next((task for task in self.tasks if task["state"] == State.PENDING and "reason" in task), None):
            return Phase.STARTING, stuck["reason"], f"Task {task_name(stuck)}: {stuck.get('message', '')}."
        if states[State.WAITING]:
            return Phase.STARTING, "NoRoom", f"{states[State.WAITING]} tasks are still waiting for room."
        return Phase.STARTING, "Starting", "The tasks are placed, and their containers are starting."

    def close(self, stopping: Json) -> None:
        for task in self.tasks:
            if task["state"] == State.WAITING:
                task["state"] = State.STOPPED
        self.record.update(stopping, endedAt=timestamp(self._facts.now))
        self._status["runSeconds"] += max(0, int(self._facts.now - seconds(self.record["startedAt"])))
        if stopping["outcome"] in (Phase.HALTED, Phase.QUEUED) and (warnings := saves.warnings(self._job, self.record)):
            self._status["warnings"] = warnings


KILLED = verdict.stop(Phase.KILLED, "Killed", "Killed on request.")
HALTED = verdict.stop(Phase.HALTED, "Halted", "Halted on request.")
