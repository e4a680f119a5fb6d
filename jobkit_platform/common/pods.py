"""What every task's pod gets, whether our scheduler or AdaptDL makes it."""

import json
import math

from jobkit.model import INDEX_LABEL, REGISTRY_SECRET, ROLE_LABEL, VOLUME_CLAIM, Json
from jobkit.model.job import Job, literal
from jobkit.model.quantities import container_requests
from jobkit.model.spec import RoleSpec
from jobkit.model.status import PinnedImage
from jobkit.model.volume import SUPERVISOR, VOLUME
from jobkit_platform.common import devices
from jobkit_platform.common.config import Config
from jobkit_platform.common.portable.protocol import VARIABLE

KILL_GRACE_SECONDS = 2
# These would let a template skip the queue or borrow rights.
SCHEDULER_ONLY_FIELDS = (
    "nodeName",
    "schedulerName",
    "priority",
    "priorityClassName",
    "serviceAccount",
    "serviceAccountName",
    "shareProcessNamespace",
)


def task_labels(attempt: int, role: str, index: int) -> dict[str, str]:
    return {"jobkit.dev/attempt": str(attempt), ROLE_LABEL: role, INDEX_LABEL: str(index)}


def append_to(owner: Json, key: str, item: object) -> None:
    owner[key] = [*(owner.get(key) or []), item]


def confine(spec: Json) -> None:
    for name in SCHEDULER_ONLY_FIELDS:
        spec.pop(name, None)
    spec.update(automountServiceAccountToken=False, enableServiceLinks=False)
    append_to(spec, "imagePullSecrets", {"name": REGISTRY_SECRET})
    for container in (*(spec.get("initContainers") or []), *spec["containers"]):
        _confine(container)


def _confine(container: Json) -> None:
    devices.confine(container)
    # With raw sockets a task could forge ARP replies, and read its neighbours' traffic.
    security = container["securityContext"] = container.get("securityContext") or {}
    security["capabilities"] = security.get("capabilities") or {}
    append_to(security["capabilities"], "drop", "NET_RAW")


def mount_volume(spec: Json) -> None:
    append_to(spec, "volumes", {"name": VOLUME_CLAIM, "persistentVolumeClaim": {"claimName": VOLUME_CLAIM}})
    append_to(spec["containers"][0], "volumeMounts", {"name": VOLUME_CLAIM, "mountPath": VOLUME})


def supervise(job: Job, main: Json, image: PinnedImage, settings: Json, ours: dict[str, str], config: Config) -> None:
    """Make the container run under the supervisor, which gets `settings`. `ours` are the task's variables."""
    command, arguments = main.pop("command", None), main.pop("args", None)
    if not command:  # Kubernetes' rule: args replace the image's Cmd and follow its Entrypoint
        command = [literal(word) for word in image.entrypoint or []]
        arguments = arguments or [literal(word) for word in image.cmd or []]
    given = main.get("env") or []
    settings = settings | {
        "volume": VOLUME,
        "folder": job.folder,
        "code": job.spec.code,
        "mendedCode": job.spec.mended_code,
        "reservedMemory": _memory_without_limit(main),
        "keepWorkingDir": "workingDir" in main,
        "leaseSeconds": config.lease_seconds,
        "logLimitBytes": config.log_limit_bytes,
        "secrets": [variable["name"] for variable in given if "secretKeyRef" in (variable.get("valueFrom") or {})],
    }
    overridden = {variable["name"] for variable in given}
    main.update(
        image=image.image,
        command=[*SUPERVISOR, "run"],
        args=[*command, *(arguments or [])],
        terminationMessagePath="/dev/termination-log",
        terminationMessagePolicy="FallbackToLogsOnError",
        # Ours come first, so that the template's can refer to them as $(NAME).
        env=[
            {"name": "JOBKIT_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            *({"name": name, "value": literal(value)} for name, value in ours.items() if name not in overridden),
            *given,
            {"name": VARIABLE, "value": literal(json.dumps(settings))},
        ],
    )


def _memory_without_limit(main: Json) -> int | None:
    """Return what is reserved for a container that can take more."""
    has_limit = "memory" in ((main.get("resources") or {}).get("limits") or {})
    return None if has_limit else int(container_requests(main).get("memory", 0))


def threads(role: RoleSpec) -> int:
    """Return the threads for each process. Libraries would otherwise start one for every core of the host."""
    return max(1, math.ceil(container_requests(role.main)["cpu"] / max(1, role.gpus)))
