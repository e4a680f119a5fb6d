"""The state of each task in status.tasks, and how a pod changes it."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from jobkit.model import Json
from jobkit.model.job import Job, task_name


class State(StrEnum):
    WAITING = "Waiting"  # for room
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    STOPPED = "Stopped"  # ended from outside, whatever its exit code
    LOST = "Lost"  # may still be running, on a host that does not answer


LIVE = (State.PENDING, State.RUNNING)
# Reasons of our own: the node did not take the pod; the user's init containers are at work.
TURNED_AWAY, INITIALIZING = "TurnedAway", "Initializing"
# Nor are these the job's fault. For the outages it waits as long as they last.
NODE_RESTARTED = "NodeRestarted"
OUTAGES = VOLUME_AWAY, REGISTRY_AWAY = "VolumeUnavailable", "RegistryUnavailable"
# SIGTERM reached a pod that nobody had removed.
SIGNALLED = "Signalled"
# After a restore, the volume may know of later attempts than the status does, or of a kill.
SUPERSEDED, KILLED_BEFORE = "Superseded", "Killed"
SETBACKS = (VOLUME_AWAY, TURNED_AWAY, SUPERSEDED, KILLED_BEFORE)
# A node ends a task for these, at a limit of the task's own.
OWN_LIMITS = ("Evicted", "DeadlineExceeded", "OutOfMemory")
# What a container waits for when nothing is wrong.
ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
IMAGE_PULL_WAITS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


@dataclass(frozen=True)
class Sighting:
    """What a pod says about its task."""

    state: State
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    report: Json | None = None
    ready: bool = False


def pod_name(job: Job, attempt: int, task: Json) -> str:
    """Fixed by the status, so creating a pod twice is harmless."""
    identity = f"{job.uid}/{attempt}/{task_name(task)}/{task.get('restarts', 0)}"
    return f"{job.name}-{task_name(task)}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def main_status(pod: Json) -> Json:
    name = pod["spec"]["containers"][0]["name"]
    return next((c for c in pod.get("status", {}).get("containerStatuses", []) if c["name"] == name), {})


def sight(pod: Json) -> Sighting:
    status, state = pod.get("status", {}), main_status(pod).get("state", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    removed = "deletionTimestamp" in pod["metadata"] or "DisruptionTarget" in conditions
    if status.get("reason") in OWN_LIMITS and not removed:
        message = status.get("message", "")
        reason = "OutOfMemory" if "low on resource: memory" in message else status["reason"]
        return Sighting(State.FAILED, reason, f"was ended by its node: {message}")
    if "terminated" in state and (removed or "reason" not in status):
        return _sight_ended(state["terminated"], removed)
    if status.get("phase") in ("Failed", "Succeeded") or (removed and "nodeName" not in pod["spec"]):
        if removed and "running" in state:  # Kubernetes has given the pod up, and no kubelet has seen it end
            return Sighting(State.LOST, message="its host was given up")
        if removed:
            return Sighting(State.STOPPED, message=status.get("message", ""))
        if "reason" in status:
            return Sighting(State.STOPPED, TURNED_AWAY, status.get("message", status["reason"]))
        return Sighting(State.FAILED, "InitFailed", "an init container failed")
    if "running" in state:
        return Sighting(State.RUNNING, ready=conditions.get("Ready", {}).get("status") == "True" and not removed)
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting = container["state"].get("waiting")
        if waiting and waiting.get("reason") not in ORDINARY_WAITS:
            reason = "ImagePull" if waiting.get("reason") in IMAGE_PULL_WAITS else waiting.get("reason", "")
            return Sighting(State.PENDING, reason, waiting.get("message", ""))
    if conditions.get("PodScheduled", {}).get("status") == "False":
        return Sighting(State.PENDING, "Unschedulable", conditions["PodScheduled"].get("message", ""))
    busy = any("running" in container["state"] for container in status.get("initContainerStatuses", []))
    return Sighting(State.PENDING, INITIALIZING if busy else "", "an init container is running" if busy else "")


def _sight_ended(end: Json, removed: bool) -> Sighting:
    report, code = _read_report(end.get("message", "")), end["exitCode"]
    if end.get("reason") == "Unknown" or (end.get("reason") == "ContainerStatusUnknown" and not removed):
        return Sighting(State.STOPPED, NODE_RESTARTED, "its host restarted", code, report)
    if report.get("stopped") or (removed and not report.get("ran")):
        if end.get("reason") == "OOMKilled" and report.pop("graceExpired", None):  # it killed the supervisor too
            report["crash"] = "ran out of memory"
        reason = report["setback"] if report.get("setback") in SETBACKS else ""
        if report.get("signalled") and not removed and not reason:
            message = "it got SIGTERM from its host or from within, as it does when a probe fails"
            return Sighting(State.STOPPED, SIGNALLED, message, code, report)
        return Sighting(State.STOPPED, reason, report.get("fenced", ""), code, report)
    if code == 0:
        return Sighting(State.SUCCEEDED, exit_code=0, report=report)
    if end.get("reason") == "OOMKilled" or report.get("outOfMemory"):
        return Sighting(State.FAILED, "OutOfMemory", "ran out of memory", code, report)
    return Sighting(State.FAILED, "Error", f"exited with code {code}", code, report)


def _read_report(message: str) -> Json:
    """The supervisor's report. Users' programs can write there too, so nothing in it is trusted."""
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
    }
    with suppress(ValueError, AttributeError, RecursionError):
        return {key: value for key, value in json.loads(message).items() if type(value) is kinds.get(key)}
    return {"lastLines": message}
