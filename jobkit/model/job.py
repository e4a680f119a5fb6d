"""A TrainingJob as types. Raw JSON is left only in `resource` and in pod templates."""

import re
import unicodedata
from copy import deepcopy
from functools import cached_property
from typing import Self

from msgspec import field
from msgspec.structs import replace

from jobkit.errors import InvalidJob
from jobkit.model import ARRAY_LABEL, FILE_SERVICE, UID_LABEL, Json, job_number, jobs_path
from jobkit.model.fields import ApiStruct, merge_patch
from jobkit.model.spec import MAX_NAME_LENGTH, JobSpec, RoleSpec
from jobkit.model.status import FINISHED, IDLE, JobStatus, Phase
from jobkit.model.volume import CODE, OUTPUT, WORKSPACES, element_folder, job_folder

# The port of the SSH server in each task of a role with `ssh`.
SSH_PORT = 15000


class Metadata(ApiStruct):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    resource_version: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)


class Job:
    """To change a job, edit the `metadata` or the `spec` of a `copy`. Each part is read when it is first used."""

    def __init__(self, resource: Json) -> None:
        self._stored = resource

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.resource!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self.resource == other.resource

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata.from_json(self._stored["metadata"])

    @cached_property
    def spec(self) -> JobSpec:
        return JobSpec.from_json(self._stored["spec"])

    @cached_property
    def status(self) -> JobStatus:
        return JobStatus.from_json(self._stored.get("status") or {})

    @property
    def resource(self) -> Json:
        """The job as the API server has it, with any edits. Fields that a newer release wrote are kept."""
        parts = ((name, vars(self).get(name)) for name in ("metadata", "spec"))
        return self._stored | {name: part.laid_over(self._stored[name]) for name, part in parts if part}

    def copy(self) -> Self:
        return type(self)(deepcopy(self.resource))

    def patch_to(self, edited: "Job") -> Json:
        """Return the merge patch that gives the stored job an edited copy's changes."""
        return merge_patch(self.resource, edited.resource)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def user(self) -> str:
        return self.namespace.removeprefix("user-")

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels

    @property
    def roles(self) -> dict[str, RoleSpec]:
        return {role.name: role for role in self.spec.roles}

    @property
    def phase(self) -> Phase:
        return self.status.phase

    @property
    def up_to_date(self) -> bool:
        """Whether the status already answers the latest change to the spec."""
        return self.status.observed_generation >= self.metadata.generation

    @property
    def finished(self) -> bool:
        return self.phase in FINISHED and self.spec.rerun <= self.status.rerun

    @property
    def folder(self) -> str:
        """The job's folder on its user's volume."""
        element = self.spec.element
        return element_folder(element.folder, element.index) if element else job_folder(self.name, self.uid)

    @property
    def code_folder(self) -> str:
        workspace = self.spec.workspace
        return f"{WORKSPACES}/{workspace.name}/{CODE}" if workspace else f"{self.folder}/{CODE}"

    @property
    def number(self) -> int:
        return job_number(self.uid)

    @property
    def output_folder(self) -> str:
        element = self.spec.element
        return f"{element.folder}/{OUTPUT}/{element.index}" if element else f"{self.folder}/{OUTPUT}"

    @property
    def title(self) -> str:
        """The name as users write it. An element's is ARRAY.INDEX."""
        return f"{element.array}.{element.index}" if (element := self.spec.element) else self.name

    @property
    def is_at_rest(self) -> bool:
        """Whether the job has no tasks, and will get none until its user asks."""
        stays_halted = self.spec.suspend or (self.up_to_date and (bool(self.spec.array) or self.status.reason == IDLE))
        return self.finished or (self.phase == Phase.HALTED and stays_halted)

    @property
    def route(self) -> str:
        """A served model's path at the gateway. It follows from names alone, so nobody can claim another's."""
        return f"/{self.user}/{self.name}/"

    @property
    def pod_selector(self) -> str:
        return f"{ARRAY_LABEL if self.spec.array else UID_LABEL}={self.uid}"

    @property
    def path(self) -> str:
        """The stored job's path in the API."""
        return f"{self.collection(self.namespace)}/{self.name}"

    @property
    def preconditions(self) -> dict[str, str]:
        """With these, a write fails if the job has changed since it was read."""
        return {"uid": self.uid, "resourceVersion": self.metadata.resource_version}

    def collection(self, namespace: str) -> str:
        """Return the API's path to jobs of this kind."""
        return jobs_path(namespace)

    @property
    def uploads(self) -> dict[str, list[str]]:
        """The checksums of the listings that the job needs on its volume, by what they list."""
        spec = self.spec
        code, weights = (list(filter(None, named)) for named in ((spec.code, spec.mended_code), (spec.weights,)))
        return {"code": code, "packages": list(spec.packages.values()), "weights": weights}

    @property
    def has_gpus(self) -> bool:
        return any(role.gpus for role in self.spec.roles)

    def default_image(self, for_cpus: str, for_gpus: str | None) -> str:
        """Choose for the whole job, since a role without GPUs must have the same PyTorch as the ranks that it joins."""
        return for_gpus if for_gpus and self.has_gpus else for_cpus

    def set_code(self, checksum: str) -> None:
        """Later code is laid over the first, which keeps its archives and added files."""
        if self.spec.code:
            self.spec.mended_code = checksum
        else:
            self.spec.code = checksum


def sized(role: RoleSpec, status: JobStatus) -> RoleSpec:
    """Return the role with its GPUs' share of the node. The memory is a limit too, so it is never a neighbour's."""
    if not (share := status.shares.get(role.name)):
        return role
    given = role.main.get("resources") or {}
    limits = (given.get("limits") or {}) | {name: share[name] for name in share.keys() & {"memory"}}
    resources = given | {"requests": (given.get("requests") or {}) | share, "limits": limits}
    containers = [role.main | {"resources": resources}, *role.pod["containers"][1:]]
    return replace(role, template=role.template | {"spec": role.pod | {"containers": containers}})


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
