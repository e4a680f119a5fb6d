"""A typed view of a TrainingJob. charts/scheduler/templates/crd.yaml defines its fields."""

import re
import unicodedata
from dataclasses import dataclass
from enum import StrEnum

from jobkit.errors import InvalidJob
from jobkit.model import FILE_SERVICE, GPU, UID_LABEL, Json, jobs_path
from jobkit.model.quantities import container_requests

MAX_NAME_LENGTH = 52
# Of the SSH server in each task of a role with `ssh`.
SSH_PORT = 15000


class Phase(StrEnum):
    QUEUED = "Queued"
    STARTING = "Starting"
    RUNNING = "Running"
    HALTING = "Halting"
    HALTED = "Halted"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    KILLED = "Killed"


FINISHED = (Phase.SUCCEEDED, Phase.FAILED, Phase.KILLED)
# The phases in which a job holds hardware.
PLACED = (Phase.STARTING, Phase.RUNNING, Phase.HALTING)


@dataclass(frozen=True)
class Job:
    resource: Json

    @property
    def name(self) -> str:
        return str(self.resource["metadata"]["name"])

    @property
    def uid(self) -> str:
        return str(self.resource["metadata"]["uid"])

    @property
    def namespace(self) -> str:
        return str(self.resource["metadata"]["namespace"])

    @property
    def labels(self) -> dict[str, str]:
        return self.resource["metadata"].get("labels") or {}

    @property
    def spec(self) -> Json:
        return self.resource.get("spec") or {}

    @property
    def status(self) -> Json:
        return self.resource.get("status") or {}

    @property
    def roles(self) -> dict[str, Json]:
        return {role["name"]: role for role in self.spec["roles"]}

    @property
    def phase(self) -> Phase:
        return Phase(self.status.get("phase", Phase.QUEUED))

    @property
    def up_to_date(self) -> bool:
        """Whether the status already answers the latest change to the spec."""
        return bool(self.status.get("observedGeneration", 0) >= self.resource["metadata"]["generation"])

    @property
    def finished(self) -> bool:
        return self.phase in FINISHED and self.spec.get("rerun", 0) <= self.status.get("rerun", 0)

    @property
    def folder(self) -> str:
        """The job's folder on its user's volume. The uid keeps a reused name from finding old checkpoints."""
        return f"jobs/{self.name}-{self.uid[:8]}"

    @property
    def route(self) -> str:
        """At the gateway, for a job that serves a model. It follows from names alone, so nobody can claim another's."""
        return f"/{self.namespace.removeprefix('user-')}/{self.name}/"

    @property
    def pod_selector(self) -> str:
        return f"{UID_LABEL}={self.uid}"

    def collection(self, namespace: str) -> str:
        """The API's path to jobs of this kind."""
        return jobs_path(namespace)

    def set_code(self, checksum: str) -> None:
        """Later code is laid over the first, which keeps its archives and added files."""
        self.resource["spec"]["mendedCode" if "code" in self.spec else "code"] = checksum

    def patch_for(self, change: Json) -> Json:
        """The merge patch that gives `spec` these fields."""
        return {"spec": change}


def main_container(role: Json) -> Json:
    container: Json = role["template"]["spec"]["containers"][0]
    return container


def sized(role: Json, status: Json) -> Json:
    """The role with its GPUs' share of the node. The memory is a limit too, so that it is never a neighbour's."""
    if not (share := status.get("shares", {}).get(role["name"])):
        return role
    pod, main = role["template"]["spec"], main_container(role)
    given = main.get("resources") or {}
    limits = (given.get("limits") or {}) | {name: share[name] for name in share.keys() & {"memory"}}
    resources = given | {"requests": (given.get("requests") or {}) | share, "limits": limits}
    containers = [main | {"resources": resources}, *pod["containers"][1:]]
    return role | {"template": role["template"] | {"spec": pod | {"containers": containers}}}


def gpus_per_task(role: Json) -> int:
    return int(container_requests(main_container(role)).get(GPU, 0))


def task_name(task: Json) -> str:
    return f"{task['role']}-{task['index']}"


def literal(text: str) -> str:
    """Protect text from Kubernetes, which expands $(NAME) and $$ in commands and variables."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def to_name(text: str, max_length: int = MAX_NAME_LENGTH) -> str:
    """The nearest valid name to any text."""
    unaccented = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    name = re.sub(r"[^a-z0-9]+", "-", unaccented.lower()).strip("-")
    return (name if name[:1].isalpha() else f"job-{name}")[:max_length].rstrip("-")


def check_name(name: str) -> str:
    if name == FILE_SERVICE:
        raise InvalidJob(f"The name {name!r} is reserved. Choose another.")
    if name != to_name(name):
        raise InvalidJob(
            f"{name!r} is not a job name: use at most {MAX_NAME_LENGTH} lower-case letters, digits and single "
            f"hyphens, starting with a letter, such as {to_name(name)!r}."
        )
    return name
