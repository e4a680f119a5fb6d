"""Works out status.jobkit, which is what `jobkit status` tells of an elastic job beyond AdaptDL's own fields."""

from jobkit.model import Json, elastic
from jobkit.model.elastic import Details, ElasticJob
from jobkit.model.quantities import timestamp
from jobkit.model.status import FINISHED, LIVE, AttemptStatus, HaltWarning, Phase, TaskState, TaskStatus
from jobkit_platform.common.pod_state import add_use, observe

MAX_ATTEMPTS = 20
ENDINGS = (Phase.HALTED, *FINISHED)


def number(pod: Json, name: str) -> int:
    return int(pod["metadata"]["annotations"][f"adaptdl/{name}"])


def finished_by_itself(pods: list[Json]) -> bool:
    """Many programs exit with 0 after saving on a signal. The supervisor knows which it was."""
    complete = bool(pods) and len(pods) == number(pods[0], "replicas")
    return complete and all(observe(pod).state == TaskState.SUCCEEDED for pod in pods)


def _task(pod: Json, gone: bool) -> TaskStatus:
    seen = observe(pod)
    state = TaskState.STOPPED if gone and seen.state in LIVE else seen.state
    task = TaskStatus(elastic.ROLE, number(pod, "rank"), state, pod["metadata"]["annotations"]["adaptdl/node"])
    task.reason, task.message, task.exit_code = seen.reason, seen.message, seen.exit_code
    task.last_lines = (seen.report or {}).get("lastLines", "") if state == TaskState.FAILED else ""
    return task


def update(details: Details, job: ElasticJob, pods: list[Json], gone: list[Json], now: float) -> None:
    """Edit `details` in place. `pods` and `gone` are those of the job's latest start."""
    tasks, attempts = {task.index: task for task in details.tasks}, details.attempts
    if pods and (not attempts or attempts[-1].number != number(pods[0], "group") + 1):
        started = AttemptStatus(number(pods[0], "group") + 1, timestamp(now), replicas=number(pods[0], "replicas"))
        attempts, tasks = [*attempts, started], {}
    for task in (task for task in tasks.values() if task.state in LIVE):
        task.state = TaskState.STOPPED
    tasks |= {number(pod, "rank"): _task(pod, pod in gone) for pod in (*gone, *pods)}
    details.tasks, details.attempts = [tasks[index] for index in sorted(tasks)], attempts[-MAX_ATTEMPTS:]
    details.most_replicas = max(details.most_replicas, len(tasks))
    if attempts and not attempts[-1].ended_at:
        _note_reports(attempts[-1], [observe(pod).report or {} for pod in (*gone, *pods)])
        if job.phase in ENDINGS or (not pods and job.phase != Phase.HALTING):
            attempts[-1].ended_at = timestamp(now)
            attempts[-1].message += f" {job.phase if job.phase in ENDINGS else 'Restarted by AdaptDL'}."
    _explain(details, job.phase)
    details.warnings = []
    if job.phase == Phase.HALTED and attempts and attempts[-1].grace_expired:
        message = "The time to save ran out, so it will go on from an earlier checkpoint, if it has one. See --grace."
        details.warnings.append(HaltWarning("GraceExpired", message))


def _note_reports(attempt: AttemptStatus, reports: list[Json]) -> None:
    if saved := [report["checkpointTime"] for report in reports if 0 < report.get("checkpointTime", 0) < 1e11]:
        attempt.checkpoint_time = timestamp(max(saved))
    attempt.grace_expired |= any(report.get("graceExpired") for report in reports)
    attempt.message = f"{attempt.replicas} replica(s)."
    # The same pods are seen many times, and some may be gone by now.
    total = AttemptStatus(attempt.number, "")
    for report in reports:
        add_use(total, report)
    attempt.peak_memory_bytes = max(attempt.peak_memory_bytes, total.peak_memory_bytes)
    if total.gpu_measured_seconds > attempt.gpu_measured_seconds:
        attempt.gpu_measured_seconds, attempt.gpu_busy_seconds = total.gpu_measured_seconds, total.gpu_busy_seconds


def _explain(details: Details, phase: Phase) -> None:
    """Upstream says no more than that a pod failed, and nothing of one that cannot start."""
    state = {Phase.FAILED: TaskState.FAILED, Phase.STARTING: TaskState.PENDING}.get(phase)
    task = next((task for task in details.tasks if task.state == state and task.reason), None)
    if task and state == TaskState.PENDING:
        details.reason, details.message = task.reason, f"Task {task.name} cannot start: {task.message}"
    elif task:
        details.attempts[-1].task = task.name
        details.reason, details.message = task.reason, f"Task {task.name} {task.message}."
