"""AdaptDL's own resource, read as if it were a TrainingJob. Its spec cannot change, so requests are annotations."""

from functools import cached_property

from msgspec import field

from jobkit.model import Json, volume
from jobkit.model.fields import ApiStruct
from jobkit.model.job import Job
from jobkit.model.spec import DEFAULT_GRACE_SECONDS, JobSpec, RoleSpec
from jobkit.model.status import AttemptStatus, HaltWarning, JobStatus, Phase, PinnedImage, TaskStatus

API_VERSION, KIND, PLURAL = "adaptdl.petuum.com/v1", "AdaptDLJob", "adaptdljobs"
ROLE = "replica"
JOB_LABEL = "adaptdl/job"
# Reports show this where other jobs have their virtual cluster, which can have no such name.
IN_PLACE_OF_VC = "(elastic)"
# The one taint that AdaptDL's allocator accepts. It marks the elastic nodes.
TAINT = {"key": "petuum.com/nodegroup", "value": "adaptdl", "effect": "NoSchedule"}
CHECKPOINT_PATH, SHARE_PATH = "/adaptdl/checkpoint", "/adaptdl/share"
AUTOSAVE_VARIABLE = "ADAPTDL_AUTOSAVE_SECONDS"
# Where a task sees each -> its name in the job's folder.
FOLDERS = {CHECKPOINT_PATH: volume.CHECKPOINTS, SHARE_PATH: volume.SHARE}
# A field of JobSpec, or a setting of the checkpoints' claim -> the annotation that stands for it.
ANNOTATIONS = {
    "suspend": "jobkit.dev/halt",
    "kill": "jobkit.dev/kill",
    "rerun": "jobkit.dev/rerun",
    "halt_grace_seconds": "jobkit.dev/halt-grace-seconds",
    "code": "jobkit.dev/code",
    "storage_class": "jobkit.dev/checkpoint-storage-class",
    "storage_size": "jobkit.dev/checkpoint-storage-size",
}
NOT_HALTABLE = "has `preemptible: false`, so AdaptDL could not restart it after a halt. Let it finish, or kill it."
NO_SCHEDULER = (
    "is an AdaptDLJob, and the cluster has no elastic nodes now. What you asked takes effect when your operator adds "
    "one. `jobkit rm` works without."
)
NOT_ENABLED = (
    "This cluster has no elastic nodes, so it cannot run an AdaptDLJob. Your operator can add workers to the "
    "inventory's group `elastic`, give your group `elastic: true`, and run site.yml."
)


def is_elastic_node(node: Json) -> bool:
    return any(TAINT.items() <= taint.items() for taint in node.get("spec", {}).get("taints") or [])


def jobs_path(namespace: str) -> str:
    return f"/apis/{API_VERSION}/namespaces/{namespace}/{PLURAL}"


def as_job(resource: Json) -> Job:
    return ElasticJob(resource) if resource.get("kind") == KIND else Job(resource)


class ElasticSpec(ApiStruct):
    template: Json
    min_replicas: int = 0
    max_replicas: int | None = None
    preemptible: bool = True


class Requests(ApiStruct, omit_defaults=False):
    suspend: bool
    kill: bool
    rerun: int


class Details(ApiStruct, omit_defaults=False):
    """Our controller adds this to AdaptDL's status. It is sent as a merge patch, so empty fields are written too."""

    requests: Requests | None = None
    reason: str = ""
    message: str = ""
    tasks: list[TaskStatus] = field(default_factory=list)
    attempts: list[AttemptStatus] = field(default_factory=list)
    warnings: list[HaltWarning] = field(default_factory=list)
    images: dict[str, PinnedImage] = field(default_factory=dict)
    pulled_images: list[str] = field(default_factory=list)
    lost: list[int] = field(default_factory=list)
    most_replicas: int = 1


class ElasticStatus(ApiStruct):
    phase: str = ""
    reason: str = "Failed"
    message: str = ""
    group: int = -1
    replicas: int | None = None
    allocation: list[str] | None = None
    unfit: str | None = None
    jobkit: Details = field(default_factory=Details)


class ElasticJob(Job):
    """`resource` stays upstream's. `spec` and `status` are views of it."""

    @cached_property
    def upstream_spec(self) -> ElasticSpec:
        return ElasticSpec.from_json(self._stored["spec"])

    @cached_property
    def upstream_status(self) -> ElasticStatus:
        return ElasticStatus.from_json(self._stored.get("status") or {})

    @property
    def preemptible(self) -> bool:
        return self.upstream_spec.preemptible

    @property
    def details(self) -> Details:
        return self.upstream_status.jobkit

    @property
    def given(self) -> dict[str, str]:
        """The text of each of ANNOTATIONS that the job has."""
        notes = self.metadata.annotations
        return {name: notes[key] for name, key in ANNOTATIONS.items() if key in notes}

    @cached_property
    def spec(self) -> JobSpec:
        return self._stored_spec()

    def _stored_spec(self) -> JobSpec:
        given, template = self.given, self.upstream_spec.template
        numbers = {name: int(text) for name, text in given.items() if text.isdecimal() and len(text) < 10}
        grace = template["spec"].get("terminationGracePeriodSeconds")
        return JobSpec(
            roles=[RoleSpec(ROLE, template, max(self.details.most_replicas, self.upstream_spec.min_replicas))],
            suspend=given.get("suspend") == "true" and self.preemptible,
            kill=given.get("kill") == "true",
            rerun=numbers.get("rerun", 0),
            halt_grace_seconds=numbers.get("halt_grace_seconds", DEFAULT_GRACE_SECONDS if grace is None else grace),
            code=given.get("code"),
        )

    @property
    def resource(self) -> Json:
        metadata, stored = self.metadata.copy(), self._stored_spec()
        for name in ANNOTATIONS.keys() & JobSpec.__struct_fields__:
            if (value := getattr(self.spec, name)) != getattr(stored, name):
                metadata.annotations[ANNOTATIONS[name]] = str(value).lower()
        return self._stored | {"metadata": metadata.laid_over(self._stored["metadata"])}

    @property
    def requests(self) -> Requests:
        return Requests(self.spec.suspend, self.spec.kill, self.spec.rerun)

    @cached_property
    def status(self) -> JobStatus:
        details, (phase, reason, message) = self.details, _explained(self.upstream_status)
        return JobStatus(
            phase=phase,
            reason=details.reason or reason,
            message=details.message or message,
            attempt=self.upstream_status.group + 1,
            rerun=details.requests.rerun if details.requests else 0,
            tasks=details.tasks,
            attempts=details.attempts,
            warnings=details.warnings,
            images=details.images,
        )

    @property
    def up_to_date(self) -> bool:
        return self.details.requests == self.requests

    @property
    def pod_selector(self) -> str:
        return f"{JOB_LABEL}={self.name}"

    def collection(self, namespace: str) -> str:
        return jobs_path(namespace)

    def set_code(self, checksum: str) -> None:
        self.spec.code = checksum


def _explained(upstream: ElasticStatus) -> tuple[Phase, str, str]:
    count = len(upstream.allocation or [])
    match upstream.phase or "Pending":
        case "Pending" if not count and upstream.unfit:
            return Phase.QUEUED, "TooLarge", upstream.unfit
        case "Pending" if not count:
            return Phase.QUEUED, "WaitingForRoom", "AdaptDL has no room for it on the elastic nodes yet."
        case "Pending" | "Starting":
            return Phase.STARTING, "Starting", f"AdaptDL is starting {count} replica(s)."
        case "Running":
            return Phase.RUNNING, "Running", f"AdaptDL runs it with {upstream.replicas or count} replica(s)."
        case "Stopping":
            return Phase.HALTING, "Rescaling", f"It is saving, to go on with {count} replica(s)."
        case "Halting":
            return Phase.HALTING, "Halting", "Its replicas are saving and stopping."
        case "Halted" | "Killed" as phase:
            return Phase(phase), phase, f"{phase} on request."
        case "Succeeded":
            return Phase.SUCCEEDED, "Completed", "Every replica has succeeded."
    return Phase.FAILED, upstream.reason, upstream.message
