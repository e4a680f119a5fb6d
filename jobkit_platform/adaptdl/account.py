"""status.jobkit: what `jobkit status` tells of an elastic job beyond AdaptDL's own fields."""

from copy import deepcopy

from jobkit.model import Json, elastic
from jobkit.model.elastic import ElasticJob
from jobkit.model.job import task_name
from jobkit.model.quantities import timestamp
from jobkit.model.status import Phase
from jobkit_platform.scheduler.lifecycle.tasks import LIVE, State, sight

MAX_ATTEMPTS = 20
ENDINGS = {Phase.HALTED: "Halted", Phase.KILLED: "Killed", Phase.SUCCEEDED: "Succeeded", Phase.FAILED: "Failed"}


def number(pod: Json, name: str) -> int:
    return int(pod["metadata"]["annotations"][f"adaptdl/{name}"])


def finished_by_itself(pods: list[Json]) -> bool:
    """Many programs exit with 0 after saving on a signal. The supervisor knows which it was."""
    complete = bool(pods) and len(pods) == number(pods[0], "replicas")
    return complete and all(sight(pod).state == State.SUCCEEDED for pod in pods)


def _task(pod: Json, gone: bool) -> Json:
    seen = sight(pod)
    state = State.STOPPED if gone and seen.state in LIVE else seen.state
    task = {"role": elastic.ROLE, "index": number(pod, "rank"), "state": state, "reason": seen.reason}
    task |= {"node": pod["metadata"]["annotations"]["adaptdl/node"], "message": seen.message}
    last_lines = (seen.report or {}).get("lastLines") if state == State.FAILED else None
    optional = {"exitCode": seen.exit_code, "lastLines": last_lines}
    return task | {key: value for key, value in optional.items() if value is not None}


def account(job: ElasticJob, pods: list[Json], gone: list[Json], now: float) -> Json:
    """`pods` and `gone` are of the job's latest start."""
    tasks = {task["index"]: task for task in job.account.get("tasks", [])}
    attempts = deepcopy(job.account.get("attempts", []))
    if pods and (not attempts or attempts[-1]["number"] != number(pods[0], "group") + 1):
        started = {"number": number(pods[0], "group") + 1, "replicas": number(pods[0], "replicas")}
        attempts, tasks = [*attempts, started | {"startedAt": timestamp(now)}], {}
    tasks = {index: it | ({"state": State.STOPPED} if it["state"] in LIVE else {}) for index, it in tasks.items()}
    tasks |= {number(pod, "rank"): _task(pod, pod in gone) for pod in (*gone, *pods)}
    result: Json = {"tasks": [tasks[index] for index in sorted(tasks)], "attempts": attempts[-MAX_ATTEMPTS:]}
    result["mostReplicas"] = max(job.account.get("mostReplicas", 1), len(tasks))
    reports = [sight(pod).report or {} for pod in (*gone, *pods)]
    if attempts and "endedAt" not in attempts[-1]:
        _update(
            attempts[-1], job, reports, now if job.phase in ENDINGS or (not pods and job.phase != "Halting") else None
        )
    return result | _explanation(job, result) | {"warnings": _warnings(job, attempts)}


def _update(attempt: Json, job: ElasticJob, reports: list[Json], ended: float | None) -> None:
    if saved := [report["checkpointTime"] for report in reports if 0 < report.get("checkpointTime", 0) < 1e11]:
        attempt["checkpointTime"] = timestamp(max(saved))
    if any(report.get("graceExpired") for report in reports):
        attempt["graceExpired"] = True
    attempt["message"] = f"{attempt['replicas']} replica(s)."
    if ended:
        attempt["endedAt"] = timestamp(ended)
        attempt["message"] += f" {ENDINGS.get(job.phase, 'Restarted by AdaptDL')}."


def _explanation(job: ElasticJob, so_far: Json) -> Json:
    """Upstream says no more than that a pod failed, and nothing of one that cannot start."""
    state = {Phase.FAILED: State.FAILED, Phase.STARTING: State.PENDING}.get(job.phase)
    task = next((task for task in so_far["tasks"] if task["state"] == state and task["reason"]), None)
    if not task:
        return {"reason": "", "message": ""}
    if state == State.PENDING:
        return {"reason": task["reason"], "message": f"Task {task_name(task)} cannot start: {task['message']}"}
    so_far["attempts"][-1]["task"] = task_name(task)
    return {"reason": task["reason"], "message": f"Task {task_name(task)} {task['message']}."}


def _warnings(job: ElasticJob, attempts: list[Json]) -> list[Json]:
    if job.phase == Phase.HALTED and attempts and attempts[-1].get("graceExpired"):
        message = "The time to save ran out, so it will go on from an earlier checkpoint, if it has one. See --grace."
        return [{"reason": "GraceExpired", "message": message}]
    return []
