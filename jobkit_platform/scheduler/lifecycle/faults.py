"""Names the true cause where a pod shows a fault of its host or its volume as something else."""

import re
from dataclasses import replace

from jobkit.model import VOLUME_CLAIM, Json
from jobkit.model.spec import RoleSpec
from jobkit.model.status import LIVE, TaskState, TaskStatus
from jobkit.model.volume import RUNTIME
from jobkit_platform.common.pod_state import TURNED_AWAY, Observation, main_status
from jobkit_platform.common.portable.protocol import NODE_RESTARTED, VOLUME_AWAY

SILENT = "its volume does not answer"
WHAT_FOLLOWS = "The job goes on when it does, from its checkpoint if that takes long. This costs no retry."
# A kubelet that shuts its host down in good order gives these reasons.
SHUTDOWN = ("Terminated", "NodeShutdown")
# The runtime and the kubelet say these when they cannot reach the supervisor, or a folder, on the user's volume.
VOLUME_ERROR = re.compile(
    rf'stale (NFS )?file handle|exec(:)? "?{re.escape(RUNTIME)}/[^ ]* (stat |no such|input/output)'
    rf'|create subPath directory for volumeMount "{VOLUME_CLAIM}"',
    re.IGNORECASE,
)
NO_ANSWER = re.compile(r"deadline exceeded|context canceled|failed to reserve container name")


def with_true_cause(seen: Observation, task: TaskStatus, pod: Json) -> Observation:
    status = pod.get("status", {})
    if seen.state in LIVE or seen.state == TaskState.SUCCEEDED:
        return seen
    if status.get("reason") in SHUTDOWN and seen.state == TaskState.STOPPED:
        return replace(seen, reason=NODE_RESTARTED, message=f"its host {task.node} shut down")
    # A kubelet admits a running pod anew only when it starts. After a boot, its GPUs are not yet there to give.
    if seen.reason == TURNED_AWAY and "reason" in status and task.state == TaskState.RUNNING:
        return replace(seen, reason=NODE_RESTARTED, message=f"its host {task.node}, or the kubelet there, restarted")
    if seen.reason == NODE_RESTARTED:
        return replace(seen, message=seen.message.replace("its host", f"its host {task.node}"))
    end = main_status(pod).get("state", {}).get("terminated", {})
    if (
        end.get("reason") == "StartError"
        and seen.state == TaskState.FAILED
        and VOLUME_ERROR.search(end.get("message", ""))
    ):
        return replace(seen, state=TaskState.STOPPED, reason=VOLUME_AWAY, message=f"its volume fails: {end['message']}")
    return seen


def waits_for_volume(seen: Observation, after_outage: bool) -> bool:
    """Return whether its volume keeps a pod from starting. A mount that hangs gives no error, or only a timeout."""
    is_silent = not seen.reason or (seen.reason.endswith("ContainerError") and bool(NO_ANSWER.search(seen.message)))
    return bool(VOLUME_ERROR.search(seen.message)) or (after_outage and is_silent)


def mounts_its_own_objects(role: RoleSpec) -> bool:
    """A pod waits in silence for a ConfigMap or a Secret that does not exist, just as for a mount that is away."""
    volumes = role.template["spec"].get("volumes") or []
    return any(kind in volume for volume in volumes for kind in ("configMap", "secret", "projected"))


def sets_its_own_dns(role: RoleSpec) -> bool:
    """Its peers' names may then never resolve, however well the cluster's DNS works."""
    return role.template["spec"].get("dnsPolicy") in ("Default", "None")


def fails_its_probe(pod: Json) -> bool:
    return main_status(pod).get("ready") is False and "deletionTimestamp" not in pod["metadata"]


def has_passed_its_probe(pod: Json) -> bool:
    """A container is not ready at its start either. Both of these times are from its own host's clock."""
    conditions = {condition["type"]: condition for condition in pod["status"].get("conditions", [])}
    changed = conditions.get("ContainersReady", {}).get("lastTransitionTime") or ""
    return bool(changed > main_status(pod)["state"]["running"].get("startedAt", changed))
