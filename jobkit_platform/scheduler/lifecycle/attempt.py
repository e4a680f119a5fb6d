"""One attempt: from the first placed task until the last pod is gone."""

import dataclasses
import math
import re
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from jobkit.model import Json
from jobkit.model.advice import BY_CAUSE
from jobkit.model.job import Job
from jobkit.model.quantities import seconds, timestamp
from jobkit.model.spec import RoleSpec
from jobkit.model.status import LIVE, AttemptStatus, JobStatus, Phase, Stopping, TaskState, TaskStatus
from jobkit_platform.common.pod_state import (
    DNS_AWAY,
    INITIALIZING,
    KILLED_BEFORE,
    OUTAGES,
    REGISTRY_AWAY,
    START_TIMEOUT,
    SUPERSEDED,
    TURNED_AWAY,
    VOLUME_AWAY,
    Observation,
    add_use,
    main_status,
    observe,
)
from jobkit_platform.scheduler.lifecycle import faults, grace, saves, size_limits, verdict, volumes
from jobkit_platform.scheduler.lifecycle.marks import Observed
from jobkit_platform.scheduler.lifecycle.pod_names import pod_name
from jobkit_platform.scheduler.lifecycle.rollout import Rollout
from jobkit_platform.scheduler.placement.pool import Placement

MAX_ATTEMPTS_KEPT = 50
MAX_MESSAGE = 500
MAX_RESTART_DELAY = 60
FIRST_SIGNAL_CODE = 128
UNSCHEDULABLE_SECONDS = 60
# After an outage of the volume, a task that has not started by then is shown as waiting for the volume.
VOLUME_SECONDS = 30
# A missing mount looks just like a large image being pulled, so a silent wait gets this much longer.
SLOW_PULL_FACTOR = 6
# A registry's ways of saying that waiting will not help.
NO_SUCH_IMAGE = ("not found", "manifest unknown", "invalid reference")
# A kubelet that cannot yet read a new pod's logins pulls without them. It tries again after 10 s, and after 20 more.
DENIED, DENIED_SECONDS = "repository does not exist", 45
NO_ANSWER = re.compile(
    r"connection re(fused|set)|timeout|deadline exceeded|no route to host|unreachable|: (429|50\d|EOF)"
)


@dataclass(frozen=True)
class Facts:
    """It holds all that the next status depends on, beside the job itself."""

    now: float
    pods: dict[str, Json] = field(default_factory=dict)
    lost_nodes: frozenset[str] = frozenset()
    # Pod name -> why the API server would not create it.
    refusals: dict[str, str] = field(default_factory=dict)
    # The jobs named in spec.after that exist.
    predecessors: dict[str, Job] = field(default_factory=dict)
    start_timeout: float = 600
    observed: Observed = field(default_factory=Observed)


class Attempt:
    """It follows the tasks of a job's current attempt, and edits `status` in place."""

    def __init__(self, job: Job, status: JobStatus, facts: Facts) -> None:
        self._job, self._status, self._facts = job, status, facts
        self._roles = job.roles
        self._rollout = Rollout(job.spec.roles[0].name, job.spec.serving, status) if job.spec.serving else None
        # These are the times at which the status changes with no event.
        self.deadlines: list[float] = []
        self._restarts_left = math.inf

    @property
    def tasks(self) -> list[TaskStatus]:
        return self._status.tasks

    @property
    def record(self) -> AttemptStatus:
        return self._status.attempts[-1]

    def open(self) -> None:
        status = self._status
        status.attempt += 1
        record = AttemptStatus(status.attempt, timestamp(self._facts.now))
        grace.keep_promise(self._job.spec, record)
        status.attempts = [*status.attempts, record][-MAX_ATTEMPTS_KEPT:]
        status.tasks = [
            TaskStatus(name, index, TaskState.WAITING)
            for name, role in self._roles.items()
            for index in range(role.replicas)
        ]
        status.warnings = []
        if self._rollout:
            self._rollout.open()

    def place(self, placement: Placement) -> None:
        nodes = {role: iter(names) for role, names in placement.items()}
        kept = []
        for task in self.tasks:
            if task.state == TaskState.WAITING and task.role in nodes:
                if node := next(nodes[task.role], None):
                    task.state, task.node, task.placed_at = TaskState.PENDING, node, timestamp(self._facts.now)
                elif self._roles[task.role].gang:
                    continue  # the role runs at a size between its bounds
            kept.append(task)
        self._status.tasks = kept

    def observe(self) -> None:
        for task in self.tasks:
            if task.state in LIVE:
                self._apply(task, self._observe_task(task))
        if not self._status.stopping and not self.record.succeeded_at:
            if self._rollout:
                self._rollout.advance()
            failures = sum(task.failures for task in self.tasks)
            most = self._job.spec.max_total_restarts
            self._restarts_left = math.inf if most is None else most - failures
            for place, task in enumerate(self.tasks):
                self.tasks[place] = self._restarted_if_due(task)
        size_limits.trim(self.tasks)

    def _observe_task(self, task: TaskStatus) -> Observation:
        name = pod_name(self._job, self._status.attempt, task)
        pod = self._facts.pods.get(name)
        seen = faults.with_true_cause(observe(pod), task, pod) if pod else Observation(TaskState.PENDING)
        if seen.reason == DNS_AWAY and faults.sets_its_own_dns(self._roles[task.role]):
            return dataclasses.replace(seen, reason=TURNED_AWAY)
        if seen.state not in LIVE:
            return seen
        if task.node in self._facts.lost_nodes:
            return Observation(TaskState.LOST, message=f"its host {task.node} stopped answering")
        if pod:
            self._pin_image(task, pod)
        elif task.state == TaskState.RUNNING:
            return Observation(TaskState.LOST, message="its pod was removed by force")
        elif self._status.stopping or task.retiring:
            return Observation(TaskState.STOPPED)
        elif name in self._facts.refusals:
            return Observation(TaskState.FAILED, "InvalidTemplate", f"was refused: {self._facts.refusals[name]}")
        if pod and self._lacks_its_volume(task, seen, pod):
            if seen.state == TaskState.RUNNING:
                return Observation(seen.state, VOLUME_AWAY, faults.SILENT)
            seen = Observation(seen.state, VOLUME_AWAY, seen.message or "its volume may still not answer")
        return self._give_up_if_stuck(task, seen)

    def _lacks_its_volume(self, task: TaskStatus, seen: Observation, pod: Json) -> bool:
        if seen.state == TaskState.PENDING:
            return faults.waits_for_volume(seen, self._is_late_after_outage(task))
        if not volumes.is_probed(self._roles[task.role].main) or not faults.fails_its_probe(pod):
            return False
        return faults.has_passed_its_probe(pod) or self._is_late_after_outage(task)

    def _is_late_after_outage(self, task: TaskStatus) -> bool:
        if not any(attempt.reason == VOLUME_AWAY for attempt in self._status.attempts[-2:-1]):
            return False
        deadline = seconds(task.placed_at) + VOLUME_SECONDS
        if self._facts.now < deadline:
            self.deadlines.append(deadline)
        return self._facts.now >= deadline

    def _give_up_if_stuck(self, task: TaskStatus, seen: Observation) -> Observation:
        """A task that cannot start must not hold its gang's hardware for ever."""
        if seen.state != TaskState.PENDING or seen.reason == INITIALIZING or self._status.stopping:
            return seen
        # The time that its init containers took, or a long pull before its first error, is not held against it.
        if task.reason == INITIALIZING or (seen.reason == "ImagePull" and not task.stuck_since):
            task.stuck_since = timestamp(self._facts.now)
        patience = self._facts.start_timeout
        ending = Observation(TaskState.FAILED, seen.reason, f"could not start: {seen.message}")
        if seen.reason == "Unschedulable":  # its node was cordoned or filled after the placement
            patience, ending = UNSCHEDULABLE_SECONDS, Observation(TaskState.STOPPED, TURNED_AWAY, seen.message)
        elif seen.reason == "ImagePull" and any(text in seen.message for text in NO_SUCH_IMAGE):
            patience = 0
        elif seen.reason == "ImagePull" and DENIED in seen.message:
            patience = min(patience, DENIED_SECONDS)
        elif seen.reason == "ImagePull" and NO_ANSWER.search(seen.message) and self._is_pinned(task):
            ending = Observation(TaskState.STOPPED, REGISTRY_AWAY, f"its registry does not answer: {seen.message}")
        elif seen.reason == VOLUME_AWAY:
            # With no error, the wait may also be for a large image.
            patience *= 1 if faults.VOLUME_ERROR.search(seen.message) else SLOW_PULL_FACTOR
            ending = Observation(TaskState.STOPPED, VOLUME_AWAY, f"it could not start: {seen.message}")
        elif not seen.reason:
            patience *= SLOW_PULL_FACTOR
            message = f"was not started by {task.node} in {patience:g} s; see `kubectl get events`"
            if faults.mounts_its_own_objects(self._roles[task.role]):
                ending = Observation(TaskState.FAILED, START_TIMEOUT, message)
            else:
                ending = Observation(TaskState.STOPPED, START_TIMEOUT, f"it {message}")
        deadline = seconds(task.stuck_since or task.placed_at) + patience
        if self._facts.now >= deadline:
            return ending
        self.deadlines.append(deadline)
        return seen

    def _is_pinned(self, task: TaskStatus) -> bool:
        return "@" in self._status.images[task.role].image

    def _pin_image(self, task: TaskStatus, pod: Json) -> None:
        """An image that was not looked up in its registry is pinned to what the first node pulled."""
        pulled = main_status(pod).get("imageID", "")
        image = self._status.images[task.role]
        if "@" not in image.image and "@" in pulled and "/import-" not in pulled:
            image.image = pulled.removeprefix("docker-pullable://")

    def _apply(self, task: TaskStatus, seen: Observation) -> None:
        report, status = seen.report or {}, self._status
        task.state, task.reason, task.exit_code = seen.state, seen.reason, seen.exit_code
        task.message, task.ready = seen.message[:MAX_MESSAGE].rstrip("."), seen.ready and bool(self._rollout)
        if seen.state != TaskState.PENDING:
            task.stuck_since = ""
        if seen.state in LIVE:
            return
        task.ended_at = timestamp(self._facts.now)
        status.gpu_seconds += max(0, int(self._facts.now - seconds(task.placed_at))) * self._roles[task.role].gpus
        if seen.state == TaskState.FAILED:
            task.last_lines = report.get("lastLines", "")
            task.cause = report["cause"] if report.get("cause") in BY_CAUSE else ""
        if seen.state == TaskState.LOST and status.attempt not in status.lost_attempts:
            status.lost_attempts.append(status.attempt)
        self.record.ran |= report.get("ran", False)
        self.record.grace_expired |= report.get("graceExpired", False)
        add_use(self.record, report)
        saves.note(self.record, task, report, self._facts.now)

    def _restarted_if_due(self, task: TaskStatus) -> TaskStatus:
        """Return the task that takes an ended one's place, or else the task itself."""
        if task.state in LIVE:
            return task
        role, now = self._roles[task.role], self._facts.now
        fresh = TaskStatus(task.role, task.index, TaskState.WAITING, failures=task.failures + 1, release=task.release)
        if task.state in (TaskState.STOPPED, TaskState.LOST) and not role.gang:
            if self._ends_the_attempt(task):
                return task
            fresh.failures = task.failures
        elif self._may_restart(task, role):
            fresh.state, fresh.node, fresh.placed_at = TaskState.PENDING, task.node, timestamp(now)
        # A replica that cannot start is placed again, so that it does not take down those that serve.
        elif not (task.state == TaskState.FAILED and self._rollout and self._rollout.has_worked):
            return task
        self._restarts_left -= fresh.failures - task.failures
        fresh.restarts = task.restarts + 1
        fresh.not_before = timestamp(now + min(2 ** min(task.restarts, 8) - 1, MAX_RESTART_DELAY))
        return fresh

    def _ends_the_attempt(self, stopped: TaskStatus) -> bool:
        """A task outside a gang is placed again by itself, unless only a new attempt can help, or none would lose."""
        if stopped.reason == TURNED_AWAY and self._rollout and self._rollout.has_worked:
            return False  # a server that has worked never gives up
        if stopped.reason in (TURNED_AWAY, *OUTAGES):
            return not any(task.state in (TaskState.RUNNING, TaskState.SUCCEEDED) for task in self.tasks)
        return stopped.reason in (SUPERSEDED, KILLED_BEFORE)

    def _may_restart(self, task: TaskStatus, role: RoleSpec) -> bool:
        restarted = {
            "OnSignal": [TaskState.FAILED] if (task.exit_code or 0) >= FIRST_SIGNAL_CODE else [],
            "OnFailure": [TaskState.FAILED],
            "Always": [TaskState.FAILED, TaskState.SUCCEEDED],
        }
        return (
            task.state in restarted.get(role.restart_policy, [])
            and (not self._rollout or self._rollout.has_worked)
            and self._restarts_left > 0
            and task.reason not in ("InvalidTemplate", "ImagePull")
            and (role.max_restarts is None or task.failures < role.max_restarts)
        )

    def reason_to_stop(self) -> Stopping | None:
        job, spec = self._job, self._job.spec
        if finished := verdict.success(job, self.tasks):
            return None if self._lingers() else finished
        if spec.kill:
            return verdict.KILLED
        # An interruption comes first: the peers of an interrupted task fail through no fault of their own.
        interrupted = verdict.interruption(self.tasks) or self._pod_being_removed()
        if not interrupted and (failed := verdict.failure(job, self.tasks)):
            return failed
        if spec.suspend:
            return verdict.HALTED
        return interrupted or self._over_time_limit()

    def _lingers(self) -> bool:
        """Once success is certain, the other awaited tasks may have some time to end by themselves."""
        spec = self._job.spec
        at_work = any(task.state == TaskState.RUNNING and self._roles[task.role].awaited for task in self.tasks)
        if not spec.linger_seconds or not at_work or spec.suspend or spec.kill:
            return False
        self.record.succeeded_at = self.record.succeeded_at or timestamp(self._facts.now)
        deadline = seconds(self.record.succeeded_at) + spec.linger_seconds
        if self._facts.now >= deadline:
            return False
        self.deadlines.append(deadline)
        return True

    def _pod_being_removed(self) -> Stopping | None:
        """The rest of a gang must hear of a drain at once, to save together with the evicted task."""
        for task in self.tasks:
            pod = self._facts.pods.get(pod_name(self._job, self._status.attempt, task))
            in_gang = task.state in LIVE and self._roles[task.role].gang
            if pod and in_gang and "deletionTimestamp" in pod["metadata"]:
                return verdict.interruption([replace(task, state=TaskState.STOPPED, message="")])
        return None

    def _over_time_limit(self) -> Stopping | None:
        if not self.time_is_up():
            return None
        message = f"The job used up its time limit of {self._job.spec.time_limit_seconds} s."
        return Stopping(Phase.FAILED, "TimeLimit", message)

    def time_is_up(self) -> bool:
        """Say whether the time limit is reached. If it lies ahead, it becomes a deadline."""
        end = self._end_of_time_limit()
        if end and self._facts.now < end:
            self.deadlines.append(end)
        return end is not None and self._facts.now >= end

    def _end_of_time_limit(self) -> float | None:
        limit = self._job.spec.time_limit_seconds
        return seconds(self.record.started_at) + limit - self._status.run_seconds if limit else None

    def longest_grace(self) -> int | None:
        """The job may have passed others on the promise of its time limit and its grace time, which then binds it."""
        end, promised = self._end_of_time_limit(), self.record.promised_grace_seconds
        return None if end is None or promised is None else promised + max(0, int(end - self._facts.now))

    def progress(self) -> tuple[Phase, str, str]:
        if self._rollout and (serving := self._rollout.progress()):
            return serving
        states = Counter(task.state for task in self.tasks)
        silent = [task for task in self.tasks if task.state == TaskState.RUNNING and task.reason == VOLUME_AWAY]
        if silent:
            phase = Phase.STARTING if states[TaskState.PENDING] or states[TaskState.WAITING] else Phase.RUNNING
            return phase, VOLUME_AWAY, f"The volume does not answer on {silent[0].node}. {faults.WHAT_FOLLOWS}"
        if not states[TaskState.PENDING] and not states[TaskState.WAITING]:
            return (Phase.RUNNING, "Running", f"{states[TaskState.RUNNING]} of {len(self.tasks)} tasks are running.")
        if stuck := next((task for task in self.tasks if task.state == TaskState.PENDING and task.reason), None):
            return Phase.STARTING, stuck.reason, f"Task {stuck.name}: {stuck.message}."
        if states[TaskState.WAITING]:
            return Phase.STARTING, "NoRoom", f"{states[TaskState.WAITING]} tasks are still waiting for room."
        return Phase.STARTING, "Starting", "The tasks are placed, and their containers are starting."

    def close(self, stopping: Stopping) -> None:
        for task in self.tasks:
            if task.state == TaskState.WAITING:
                task.state = TaskState.STOPPED
        for name in Stopping.__struct_fields__:
            setattr(self.record, name, getattr(stopping, name))
        self.record.ended_at = timestamp(self._facts.now)
        self._status.run_seconds += max(0, int(self._facts.now - seconds(self.record.started_at)))
        if stopping.outcome in (Phase.HALTED, Phase.QUEUED):
            self._status.warnings = saves.warnings(self._job, self.record)
