"""AdaptDL's own resource, read as if it were a TrainingJob. Its spec cannot change, so requests are annotations."""

from functools import cached_property

from jobkit.model import Json
from jobkit.model.job import Job, Phase

API_VERSION, KIND, PLURAL = "adaptdl.petuum.com/v1", "AdaptDLJob", "adaptdljobs"
ROLE = "replica"
JOB_LABEL = "adaptdl/job"
# The one taint that AdaptDL's allocator accepts. It marks the elastic nodes.
TAINT = {"key": "petuum.com/nodegroup", "value": "adaptdl", "effect": "NoSchedule"}
CHECKPOINT_PATH, SHARE_PATH = "/adaptdl/checkpoint", "/adaptdl/share"
# Where a task sees each -> its name in the job's folder.
FOLDERS = {CHECKPOINT_PATH: "checkpoints", SHARE_PATH: "share"}
# A TrainingJob's field -> the annotation that stands for it.
ANNOTATIONS = {
    "suspend": "jobkit.dev/halt",
    "kill": "jobkit.dev/kill",
    "rerun": "jobkit.dev/rerun",
    "haltGraceSeconds": "jobkit.dev/halt-grace-seconds",
    "code": "jobkit.dev/code",
    "storageClass": "jobkit.dev/checkpoint-storage-class",
    "storageSize": "jobkit.dev/checkpoint-storage-size",
}
DEFAULT_GRACE_SECONDS, MAX_GRACE_SECONDS = 60, 86400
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


class ElasticJob(Job):
    """`resource` stays upstream's. `spec` and `status` are views of it."""

    @property
    def preemptible(self) -> bool:
        return bool(self.resource["spec"].get("preemptible", True))

    @property
    def account(self) -> Json:
        """What our controller adds to AdaptDL's status."""
        return (self.resource.get("status") or {}).get("jobkit") or {}

    @cached_property
    def spec(self) -> Json:
        notes, template = self.resource["metadata"].get("annotations") or {}, self.resource["spec"]["template"]
        given = {field: str(notes[key]) for field, key in ANNOTATIONS.items() if key in notes}
        numbers = {field: int(text) for field, text in given.items() if text.isdecimal() and len(text) < 10}
        grace = template["spec"].get("terminationGracePeriodSeconds")
        grace = DEFAULT_GRACE_SECONDS if grace is None else grace
        replicas = max(self.account.get("mostReplicas", 1), self.resource["spec"].get("minReplicas", 0))
        return given | {
            "roles": [{"name": ROLE, "replicas": replicas, "template": template}],
            "suspend": given.get("suspend") == "true" and self.preemptible,
            "kill": given.get("kill") == "true",
            "rerun": numbers.get("rerun", 0),
            "haltGraceSeconds": numbers.get("haltGraceSeconds", grace),
        }

    @property
    def requests(self) -> Json:
        return {field: self.spec[field] for field in ("suspend", "kill", "rerun")}

    @cached_property
    def status(self) -> Json:
        upstream, account = self.resource.get("status") or {}, self.account
        phase, reason, message = self._standing(upstream)
        shown = {key: account[key] for key in ("tasks", "attempts", "warnings", "images") if account.get(key)}
        return shown | {
            "phase": phase,
            "reason": account.get("reason") or reason,
            "message": account.get("message") or message,
            "attempt": upstream.get("group", -1) + 1,
            "rerun": account.get("requests", {}).get("rerun", 0),
        }

    @staticmethod
    def _standing(upstream: Json) -> tuple[Phase, str, str]:
        count = len(upstream.get("allocation") or [])
        match upstream.get("phase", "Pending"):
            case "Pending" if not count and upstream.get("unfit"):
                return Phase.QUEUED, "TooLarge", upstream["unfit"]
            case "Pending" if not count:
                return Phase.QUEUED, "WaitingForRoom", "AdaptDL has no room for it on the elastic nodes yet."
            case "Pending" | "Starting":
                return Phase.STARTING, "Starting", f"AdaptDL is starting {count} replica(s)."
            case "Running":
                return Phase.RUNNING, "Running", f"AdaptDL runs it with {upstream.get('replicas') or count} replica(s)."
            case "Stopping":
                return Phase.HALTING, "Rescaling", f"It is saving, to go on with {count} replica(s)."
            case "Halting":
                return Phase.HALTING, "Halting", "Its replicas are saving and stopping."
            case "Halted" | "Killed" as phase:
                return Phase(phase), phase, f"{phase} on request."
            case "Succeeded":
                return Phase.SUCCEEDED, "Completed", "Every replica has succeeded."
        return Phase.FAILED, upstream.get("reason", "Failed"), upstream.get("message", "")

    @property
    def up_to_date(self) -> bool:
        return bool(self.account.get("requests") == self.requests)

    @property
    def pod_selector(self) -> str:
        return f"{JOB_LABEL}={self.name}"

    def collection(self, namespace: str) -> str:
        return jobs_path(namespace)

    def set_code(self, checksum: str) -> None:
        self.resource["metadata"].setdefault("annotations", {})[ANNOTATIONS["code"]] = checksum

    def patch_for(self, change: Json) -> Json:
        texts = {
            field: str(value).lower() if isinstance(value, bool) else str(value) for field, value in change.items()
        }
        return {"metadata": {"annotations": {ANNOTATIONS[field]: text for field, text in texts.items()}}}
