"""The one job model: the TrainingJob resource, and the names that client and cluster agree on."""

from typing import Any

Json = dict[str, Any]

API_VERSION = "jobkit.dev/v1"
KIND = "TrainingJob"
INFINIBAND = "jobkit.dev/infiniband"
GPU = "nvidia.com/gpu"
JOB_LABEL = "jobkit.dev/job"
UID_LABEL = "jobkit.dev/uid"
ROLE_LABEL, INDEX_LABEL = "jobkit.dev/role", "jobkit.dev/index"
# On jobs. A service is a notebook, a shell, a tensorboard or a model.
SERVICE_LABEL, PIPELINE_LABEL, STEP_LABEL = "jobkit.dev/service", "jobkit.dev/pipeline", "jobkit.dev/step"
# On an element of an array, and on its pods. It holds the array's uid.
ARRAY_LABEL = "jobkit.dev/array"
# On an element's pods, with its index.
ELEMENT_LABEL = "jobkit.dev/element"
# This annotation has the name that a job was submitted under, before it got a number.
GIVEN_NAME = "jobkit.dev/given-name"
# The variable that holds each service's token.
TOKENS = {"notebook": "JUPYTER_TOKEN", "model": "MODEL_TOKEN"}
MODEL_PORT = 8080
# Beside the swept names, this placeholder stands for an element's index.
ELEMENT_PLACEHOLDER = "element"

SYSTEM_NAMESPACE = "jobkit-system"
CLUSTER_INFO = "jobkit-cluster"
GATEWAY = "jobkit-gateway"
# In each user's namespace.
FILE_SERVICE = "jobkit-files"
TOKEN_HEADER = "X-Jobkit-Token"
REGISTRY_SECRET = "jobkit-registry"
VOLUME_CLAIM = "jobkit-volume"


def input_variable(predecessor: str) -> str:
    """It holds the output folder of the step or job with that name."""
    return "JOBKIT_INPUT_" + predecessor.upper().replace("-", "_")


def sweep_variable(name: str) -> str:
    """It holds an element's value of that swept name."""
    return "JOBKIT_SWEEP_" + name.upper().replace("-", "_").replace(".", "_")


def job_number(uid: str) -> int:
    """Return a job's id for programs that need a number. It has 28 bits, which leaves room for an element's index."""
    return int(uid[:7], 16)


def jobs_path(namespace: str | None = None) -> str:
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/apis/{API_VERSION}{scope}/trainingjobs"
