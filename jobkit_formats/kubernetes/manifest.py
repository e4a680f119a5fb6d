"""What the kinds of job share: metadata, the policy for running them, and pod templates."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import Field

from jobkit.model import GPU, Json
from jobkit.model.job import to_name
from jobkit.model.spec import MAX_TASKS, JobSpec
from jobkit_formats import pod, templates
from jobkit_formats.documents import Location, value_at
from jobkit_formats.generated import checked_as
from jobkit_formats.native import Name
from jobkit_formats.overlay import Request
from jobkit_formats.pod_checks import SHARED_HOSTS
from jobkit_formats.schema import Count, Section, Source, Text, is_off, one_of

# This is how often Kubernetes tries a Job again, unless it is told otherwise.
RETRIES = 6
# Some clusters give each model of GPU a name of its own, such as nvidia.com/a100.
_MODEL = re.compile(r"nvidia\.com/(?!mig-)[a-z-]*\d[\w.-]*", re.IGNORECASE)
# These hold the user's own text, in which a shell or the program gives meaning to dollars and braces.
FREE_TEXT = ("command", "args", "value", "annotations", "status", "subPathExpr")
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
NO_QUEUES = "the job goes to the default virtual cluster, or the one that --vc names"
# Kubernetes drops a key that it does not know. Where one of these was meant, that would be another job.
WEIGHTY_KEYS = (
    *("replicas", "minReplicas", "maxReplicas", "nprocPerNode", "resources", "limits", "requests", "cpu", "memory"),
    *("gpu", GPU, "template", "containers", "initContainers", "image", "command", "args", "workingDir"),
    *("env", "envFrom", "value", "valueFrom", "volumes", "volumeMounts", "mountPath", "subPath", "readOnly"),
    *("claimName", "path", "activeDeadlineSeconds", "suspend"),
)
CleanUp = Annotated[str, one_of("All", "Running", "None")]


class Metadata(Section):
    remarks_only: ClassVar = (
        *("uid", "resourceVersion", "generation", "selfLink", "clusterName", "managedFields", "annotations"),
        *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "finalizers", "ownerReferences"),
    )

    name: Name | None = None
    generate_name: Name | None = None
    namespace: str = "default"
    labels: dict[str, Text] = Field(default_factory=dict)

    @property
    def host_name(self) -> str:
        return to_name(self.name or self.generate_name or "job", 63)

    def names_of(self, host: str, subdomain: str = "") -> list[str]:
        """Return the names that Kubernetes would give a pod or a Service, which commands often spell out."""
        short, namespace = f"{host}.{subdomain}" if subdomain else host, to_name(self.namespace, 63)
        return list(
            dict.fromkeys([host, short, *(f"{short}.{namespace}{end}" for end in ("", ".svc", ".svc.cluster.local"))])
        )


class Scheduling(Section):
    ignored: ClassVar = {
        "queue": NO_QUEUES,
        "priorityClass": "use --priority",
        "minResources": "room is found for all of the job's tasks",
        "scheduleTimeoutSeconds": "a job waits in the queue until there is room",
    }

    min_available: Count | None = None


class RunPolicy(Section):
    ignored: ClassVar = {"managedBy": "the job runs on this cluster"}

    clean_pod_policy: CleanUp | None = None
    backoff_limit: Count | None = None
    active_deadline_seconds: Annotated[int, checked_as(JobSpec, "time_limit_seconds")] | None = None
    ttl_seconds_after_finished: Annotated[int, checked_as(JobSpec, "ttl_seconds_after_finished")] | None = None
    suspend: bool | None = None
    scheduling_policy: Scheduling | None = None


class ReplicaSpec(Section):
    replicas: Annotated[int, Field(ge=0, le=MAX_TASKS)] | None = None
    restart_policy: Annotated[str, one_of("Never", "OnFailure", "Always", "ExitCode")] | None = None
    template: dict[str, Any]


class Manifest(Section):
    remarks_only: ClassVar = ("status",)

    api_version: str
    kind: str
    metadata: Metadata = Field(default_factory=Metadata)
    spec: dict[str, Any]


Head = TypeVar("Head", bound=Manifest)


def read(source: Source, model: type[Head]) -> Head:
    """Return all but the spec. A template is refused first, since its other mistakes would only mislead."""
    source.weighty_keys = (*WEIGHTY_KEYS, "numNodes", "completions", "parallelism", "tasks", "slotsPerWorker")
    for place, _, value in _entries(source.content, ()):
        if isinstance(value, str) and not set(place) & set(FREE_TEXT) and (complaint := templates.complaint(value)):
            raise source.error(place, complaint)
        if place[-1] == "value" and isinstance(value, str) and (unfilled := templates.WHOLE_VALUE.fullmatch(value)):
            source.warn(place, f"{unfilled[0][:80]} stays as it is. If this file is a template, fill it in first.")
    return source.parse(model)


def _entries(content: Any, at: Location) -> Iterator[tuple[Location, Any, Any]]:
    """Yield each value, however deep, with its place and with what holds it."""
    items = content.items() if isinstance(content, dict) else enumerate(content) if isinstance(content, list) else ()
    for key, value in list(items):
        yield (*at, key), content, value
        yield from _entries(value, (*at, key))


def template(source: Source, location: Location, main: str = "") -> Json:
    """Return a pod template with the task first."""
    for place, owner, value in _entries(value_at(source.content, location), location):
        if place[-3:-1] in (("resources", "limits"), ("resources", "requests")) and _MODEL.fullmatch(str(place[-1])):
            owner[GPU] = owner.pop(place[-1])
            source.warn(place, f"{place[-1]} is taken for {GPU}. Choose the kind of GPU with --sku.")
        elif place[-2:] == ("securityContext", "privileged"):
            del owner["privileged"]
            if not is_off(value):
                source.ignore(place, f"{SHARED_HOSTS}. A gang gets the hosts' InfiniBand devices without it")
    found = pod.read(source, location, main)
    found["spec"]["containers"].sort(key=lambda container: container["name"] != main)
    return found


def headless_services(source: Source) -> list[str]:
    """Return the names of the file's headless Services, whose work the job's own host names do."""
    names = []
    for other in source.companions:
        match other.content:
            case {"kind": "Service", "metadata": {"name": str(name)}, "spec": {"clusterIP": "None"}}:
                other.is_used = True
                names.append(name)
    return names


def unless_set(role: Json, variables: dict[str, str]) -> dict[str, str]:
    own = {variable["name"] for variable in role["template"]["spec"]["containers"][0].get("env", [])}
    return {name: value for name, value in variables.items() if name not in own}


def run_policy(source: Source, spec: RunPolicy, inner: RunPolicy) -> RunPolicy:
    """The policy's fields stood in the spec before they moved to runPolicy."""
    flat = {name: value for name in RunPolicy.model_fields if (value := getattr(spec, name)) is not None}
    for name, value in flat.items():
        if getattr(inner, name) not in (None, value):
            key = str(RunPolicy.model_fields[name].alias)
            raise source.error(("spec", key), f"{key} has another value under runPolicy. Keep one.")
    return inner.model_copy(update=flat)


def job_settings(source: Source, request: Request, head: Manifest, roles: Json, policy: RunPolicy) -> Json:
    graces = [role["template"]["spec"].pop("terminationGracePeriodSeconds", None) for role in roles.values()]
    if policy.suspend:
        source.remarks.notes.append("The job is suspended. It starts when you `jobkit resume` it.")
    return {
        "name": _name(source, head.metadata),
        "code": str(request.code.absolute()) if request.code else "false",
        "conventions": [],
        "suspend": policy.suspend or None,
        "grace": max((grace for grace in graces if grace is not None), default=None),
        "timeLimit": policy.active_deadline_seconds,
        "ttl": policy.ttl_seconds_after_finished,
        "roles": roles,
    }


def _name(source: Source, metadata: Metadata) -> str | None:
    if metadata.namespace != "default":
        source.ignore(("metadata", "namespace"), "the job runs in your own namespace")
    for label in metadata.labels:
        source.ignore(("metadata", "labels", label), NO_QUEUES if label == QUEUE_LABEL else "the job gets no labels")
    return metadata.name or (metadata.generate_name or "").rstrip("-") or None
