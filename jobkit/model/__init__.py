"""The one job model: the TrainingJob resource, and the names that client and cluster agree on."""

from typing import Any

Json = dict[str, Any]

API_VERSION = "jobkit.dev/v1"
KIND = "TrainingJob"
GPU = "nvidia.com/gpu"
JOB_LABEL = "jobkit.dev/job"
UID_LABEL = "jobkit.dev/uid"
ROLE_LABEL, INDEX_LABEL = "jobkit.dev/role", "jobkit.dev/index"

SYSTEM_NAMESPACE = "jobkit-system"
CLUSTER_INFO = "jobkit-cluster"
# In each user's namespace.
FILE_SERVICE = "jobkit-files"
TOKEN_HEADER = "X-Jobkit-Token"
REGISTRY_SECRET = "jobkit-registry"
VOLUME_CLAIM = "jobkit-volume"

# In each task.
VOLUME = "/jobkit"
RUNTIME = f"{VOLUME}/.jobkit/runtime/current"
KILL_NOTICE = ".leases/killed"  # in the job's folder
SUPERVISOR = [f"{RUNTIME}/bin/busybox", "sh", f"{RUNTIME}/supervisor/start.sh"]


def jobs_path(namespace: str | None = None) -> str:
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/apis/{API_VERSION}{scope}/trainingjobs"
