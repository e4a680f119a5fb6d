"""Reads a task's state from its pod."""

import json
from contextlib import suppress
from dataclasses import dataclass

from jobkit.model import Json
from jobkit.model.status import AttemptStatus, TaskState
from jobkit_platform.common.portable import protocol

# These reasons are our own: the node did not take the pod, or the user's init containers are at work.
TURNED_AWAY, INITIALIZING = "TurnedAway", "Initializing"
# Nor are these the job's fault. For the outages it waits as long as they last.
NODE_RESTARTED = protocol.NODE_RESTARTED
VOLUME_AWAY, OVER_QUOTA, DNS_AWAY = protocol.VOLUME_AWAY, protocol.OVER_QUOTA, protocol.DNS_AWAY
REGISTRY_AWAY, START_TIMEOUT = "RegistryUnavailable", "StartTimeout"
OUTAGES = VOLUME_AWAY, OVER_QUOTA, DNS_AWAY, REGISTRY_AWAY, START_TIMEOUT
# SIGTERM reached a pod that nobody had removed.
SIGNALLED = "Signalled"
# After a restore, the volume may know of later attempts than the status does, or of a kill.
SUPERSEDED, KILLED_BEFORE = "Superseded", "Killed"
SETBACKS = (
    VOLUME_AWAY,
    OVER_QUOTA,
    NODE_RESTARTED,
    DNS_AWAY,
    SUPERSEDED,
    KILLED_BEFORE,
    protocol.IDLE,
    protocol.REQUEUED,
    protocol.GPU_FAULT,
)
# A node ends a task for these, at a limit of the task's own.
OWN_LIMITS = ("Evicted", "DeadlineExceeded", "OutOfMemory")
# A container waits for these when nothing is wrong.
ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
# A program can report any number, and the sum of its tasks' must still fit in a status.
MOST_USE = 1 << 45
IMAGE_PULL_WAITS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


@dataclass(frozen=True)
class Observation:
    """It holds what a pod says about its task."""

    state: TaskState
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    report: Json | None = None
    ready: bool = False


def add_use(attempt: AttemptStatus, report: Json) -> None:
    """Add what an ended task has used to its attempt's record."""
    peak, measured, busy = (
        min(max(0, report.get(key, 0)), MOST_USE) for key in ("peakMemory", "gpuMeasured", "gpuBusy")
    )
    attempt.peak_memory_bytes = max(attempt.peak_memory_bytes, peak)
    attempt.gpu_measured_seconds += measured
    attempt.gpu_busy_seconds += min(busy, measured)


def main_status(pod: Json) -> Json:
    name = pod["spec"]["containers"][0]["name"]
    return next((c for c in pod.get("status", {}).get("containerStatuses", []) if c["name"] == name), {})


def observe(pod: Json) -> Observation:
    status, state = pod.get("status", {}), main_status(pod).get("state", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    removed = "deletionTimestamp" in pod["metadata"] or "DisruptionTarget" in conditions
    if status.get("reason") in OWN_LIMITS and not removed:
        message = status.get("message", "")
        reason = "OutOfMemory" if "low on resource: memory" in message else status["reason"]
        return Observation(TaskState.FAILED, reason, f"was ended by its node: {message}")
    if "terminated" in state and (removed or "reason" not in status):
        return _observe_ended(state["terminated"], removed)
    if status.get("phase") in ("Failed", "Succeeded") or (removed and "nodeName" not in pod["spec"]):
        if removed and "running" in state:  # Kubernetes has given the pod up, and no kubelet has seen it end
            return Observation(TaskState.LOST, message="its host was given up")
        if removed:
            return Observation(TaskState.STOPPED, message=status.get("message", ""))
        if "reason" in status:
            return Observation(TaskState.STOPPED, TURNED_AWAY, status.get("message", status["reason"]))
        return Observation(TaskState.FAILED, "InitFailed", "an init container failed")
    if "running" in state:
        return Observation(TaskState.RUNNING, ready=conditions.get("Ready", {}).get("status") == "True" and not removed)
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting = container["state"].get("waiting")
        if waiting and waiting.get("reason") not in ORDINARY_WAITS:
            reason = "ImagePull" if waiting.get("reason") in IMAGE_PULL_WAITS else waiting.get("reason", "")
            return Observation(TaskState.PENDING, reason, waiting.get("message", ""))
    if conditions.get("PodScheduled", {}).get("status") == "False":
        return Observation(TaskState.PENDING, "Unschedulable", conditions["PodScheduled"].get("message", ""))
    busy = any("running" in container["state"] for container in status.get("initContainerStatuses", []))
    return Observation(TaskState.PENDING, INITIALIZING if busy else "", "an init container is running" if busy else "")


def _observe_ended(end: Json, removed: bool) -> Observation:
    report, code = _read_report(end.get("message", "")), end["exitCode"]
    if end.get("reason") == "Unknown" or (end.get("reason") == "ContainerStatusUnknown" and not removed):
        return Observation(TaskState.STOPPED, NODE_RESTARTED, "its host restarted", code, report)
    # The runtime says OOMKilled also for a child that the program outlived. The supervisor knows better.
    out_of_memory = report.get("outOfMemory", end.get("reason") == "OOMKilled")
    if report.get("stopped") or (removed and not report.get("ran")):
        if out_of_memory and report.pop("graceExpired", None):  # it killed the supervisor too
            report["crash"] = "ran out of memory"
        reason = report["setback"] if report.get("setback") in SETBACKS else ""
        if report.get("signalled") and not removed and not reason:
            message = "it got SIGTERM from its host or from within, as it does in a shutdown or when a probe fails"
            return Observation(TaskState.STOPPED, SIGNALLED, message, code, report)
        return Observation(TaskState.STOPPED, reason, report.get("fenced", ""), code, report)
    if code == 0:
        return Observation(TaskState.SUCCEEDED, exit_code=0, report=report)
    if out_of_memory:
        return Observation(TaskState.FAILED, "OutOfMemory", "ran out of memory", code, report)
    return Observation(TaskState.FAILED, "Error", f"exited with code {code}", code, report)


def _read_report(message: str) -> Json:
    """Return the supervisor's report. Users' programs can write there too, so nothing in it is trusted."""
    kinds = {
        "ran": bool,
        "stopped": bool,
        "signalled": bool,
        "graceExpired": bool,
        "outOfMemory": bool,
        "cause": str,
        "crash": str,
        "checkpoint": str,
        "unfinished": str,
        "fenced": str,
        "setback": str,
        "lastLines": str,
        "checkpointTime": float,
        "peakMemory": int,
        "gpuMeasured": int,
        "gpuBusy": int,
    }
    with suppress(ValueError, AttributeError, RecursionError):
        return {key: value for key, value in json.loads(message).items() if type(value) is kinds.get(key)}
    return {"lastLines": message}
