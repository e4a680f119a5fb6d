"""What an attempt's tasks reported of their checkpoints, and what the user must be told of that after a halt."""

from jobkit.model import SERVICE_LABEL, Json
from jobkit.model.job import Job
from jobkit.model.quantities import timestamp
from jobkit.model.status import AttemptStatus, Crash, HaltWarning, TaskStatus
from jobkit_platform.scheduler.lifecycle import grace

MAX_TEXT = 700


def note(record: AttemptStatus, task: TaskStatus, report: Json, now: float) -> None:
    """Add an ended task's report to its attempt's record."""
    if report.get("crash"):
        task.last_lines = report.get("lastLines", "")
        # The other ranks often crash because one ran out of memory.
        if not record.crashed or ("memory" in report["crash"] and "memory" not in record.crashed.error):
            record.crashed = Crash(task.name, report["crash"][:100])
    saved = timestamp(report["checkpointTime"]) if 0 < report.get("checkpointTime", 0) < 2 * now else ""
    # The tasks share their folders, so one that stopped in good order also sees another's unfinished file.
    if record.unfinished:
        return
    if report.get("unfinished"):
        record.checkpoint_time = ""
        record.unfinished = report["unfinished"][:MAX_TEXT]
        record.checkpoint = report.get("checkpoint", "")[:MAX_TEXT] if saved else ""
    if saved:
        record.checkpoint_time = max(saved, record.checkpoint_time)


def warnings(job: Job, record: AttemptStatus) -> list[HaltWarning]:
    found = {}
    if record.grace_expired:
        allowed = grace.capped(job.spec, record.grace_seconds)
        capped = allowed < job.spec.halt_grace_seconds
        advice = "The cluster could allow no longer, for other jobs." if capped else "Allow longer with --grace."
        found["GraceExpired"] = (
            f"The grace time of {allowed} s ran out, and tasks were killed before they had stopped. "
            f"Work since the last checkpoint is lost. {advice}"
        )
    if crashed := record.crashed:
        advice = " To go on with more, use `jobkit resume --memory`." * ("memory" in crashed.error)
        found["SaveFailed"] = (
            f"Task {crashed.task} {crashed.error} while it was stopping, so it may not have saved. "
            f"A resume then starts from an earlier checkpoint.{advice}"
        )
    if unfinished := record.unfinished:
        earlier = "There is no other checkpoint, so without that it starts from the beginning."
        if record.checkpoint_time:
            earlier = f"Without that, the newest checkpoint is {record.checkpoint}, of {record.checkpoint_time}."
        found["UnfinishedCheckpoint"] = (
            f"It ended while it was writing {unfinished}, which may be incomplete. A resume finds that as it is, "
            f"unless you delete it with `jobkit rm --force {job.name}:PATH`. {earlier}"
        )
    elif record.ran and not record.checkpoint_time and SERVICE_LABEL not in job.labels:
        found["NoCheckpoint"] = (
            "There is no checkpoint in JOBKIT_CHECKPOINT_DIR. Unless the program saved elsewhere on "
            "the volume, it will start from the beginning."
        )
    return [HaltWarning(reason, message) for reason, message in found.items()]
