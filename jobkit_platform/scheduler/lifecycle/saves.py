"""What an attempt's tasks reported of their checkpoints, and what the user must be told of that after a halt."""

from jobkit.model import SERVICE_LABEL, Json
from jobkit.model.job import Job, task_name
from jobkit.model.quantities import timestamp
from jobkit_platform.scheduler.lifecycle import verdict

MAX_TEXT = 700


def note(record: Json, task: Json, report: Json, now: float) -> None:
    """Adds an ended task's report to its attempt's record."""
    if report.get("crash"):
        task["lastLines"] = report.get("lastLines", "")
        # The other ranks often crash because one ran out of memory.
        if "crashed" not in record or ("memory" in report["crash"] and "memory" not in record["crashed"]["error"]):
            record["crashed"] = {"task": task_name(task), "error": report["crash"][:100]}
    saved = timestamp(report["checkpointTime"]) if 0 < report.get("checkpointTime", 0) < 2 * now else ""
    # The tasks share their folders, so one that stopped in good order also sees another's unfinished file.
    if "unfinished" in record:
        return
    if report.get("unfinished"):
        record.pop("checkpointTime", None)
        record["unfinished"] = report["unfinished"][:MAX_TEXT]
        record |= {"checkpoint": report.get("checkpoint", "")[:MAX_TEXT]} if saved else {}
    if saved:
        record["checkpointTime"] = max(saved, record.get("checkpointTime", ""))


def warnings(job: Job, record: Json) -> list[Json]:
    found = {}
    if record.get("graceExpired"):
        grace = verdict.halt_grace(job.spec, record)
        capped = grace < job.spec["haltGraceSeconds"]
        advice = "The cluster could allow no longer, for other jobs." if capped else "Allow longer with --grace."
        found["GraceExpired"] = (
            f"The grace time of {grace} s ran out, and tasks were killed before they had stopped. "
            f"Work since the last checkpoint is lost. {advice}"
        )
    if crashed := record.get("crashed"):
        advice = " To go on with more, use `jobkit resume --memory`." * ("memory" in crashed["error"])
        found["SaveFailed"] = (
            f"Task {crashed['task']} {crashed['error']} while it was stopping, so it may not have saved. "
            f"A resume then starts from an earlier checkpoint.{advice}"
        )
    if unfinished := record.get("unfinished"):
        earlier = "There is no other checkpoint, so without that it starts from the beginning."
        if "checkpointTime" in record:
            earlier = f"Without that, the newest checkpoint is {record['checkpoint']}, of {record['checkpointTime']}."
        found["UnfinishedCheckpoint"] = (
            f"It ended while it was writing {unfinished}, which may be incomplete. A resume finds that as it is, "
            f"unless you delete it with `jobkit rm --force {job.name}:PATH`. {earlier}"
        )
    elif record.get("ran") and "checkpointTime" not in record and SERVICE_LABEL not in job.labels:
        found["NoCheckpoint"] = (
            "There is no checkpoint in JOBKIT_CHECKPOINT_DIR. Unless the program saved elsewhere on "
            "the volume, it will start from the beginning."
        )
    return [{"reason": reason, "message": message} for reason, message in found.items()]
