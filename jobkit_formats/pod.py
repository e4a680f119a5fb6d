"""Reads a pod template, as far as the cluster admits one: see charts/scheduler/template-rules.yaml.

A field has a docstring, for docs/reference/job-file.md, only where it differs from Kubernetes' own.
"""

import re
from contextlib import suppress
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jobkit.model import GPU, Json
from jobkit.model.quantities import parse_quantity
from jobkit.model.spec import MAX_GRACE_SECONDS
from jobkit.text import suggestion
from jobkit_formats import pod_checks, units
from jobkit_formats.documents import Location
from jobkit_formats.mounts import SHARED_MEMORY
from jobkit_formats.pod_checks import SHARED_HOSTS
from jobkit_formats.schema import Count, Port, Section, Source, Text, one_of

NO_RIGHTS = "tasks have no rights in the cluster"
PLACED_FOR_YOU = "jobkit places a job's tasks itself, as close together as it can"
OTHER_STORAGE = ("nfs", "csi", "cephfs", "glusterfs", "rbd", "iscsi", "flexVolume", "ephemeral", "gitRepo")
CLOUD_STORAGE = ("awsElasticBlockStore", "gcePersistentDisk", "azureDisk", "azureFile")
RESERVED_KEY = re.compile(
    r"(?!((app|kubectl|cluster-autoscaler)\.kubernetes\.io|scheduling\.k8s\.io)/)"
    r"(adaptdl/|io\.(kubernetes|containerd|cilium|katacontainers)\."
    r"|([^/]*\.)?(jobkit\.dev|projectcalico\.org|ovn\.org|(kubernetes|k8s|cncf|cilium|antrea|nri|cri-o)\.io)/)"
)
RESOURCES = ("cpu", "memory", "ephemeral-storage", GPU)


def _amounts(given: dict[str, str]) -> dict[str, str]:
    amounts = {}
    for name, text in given.items():
        if not text:  # as a template leaves it where nothing was filled in
            continue
        name = GPU if name == "alpha.kubernetes.io/nvidia-gpu" else name
        if name not in RESOURCES and (name.lower().startswith(GPU) or not re.search("/|^hugepages-", name)):
            raise ValueError(f"{name!r} is not a resource. {suggestion(name, RESOURCES, 'resources')}")
        with suppress(ValueError):  # Kubernetes has other spellings too, such as 1e9
            text = units.cpus(text) if name == "cpu" else units.size(text)
        amount = parse_quantity(text)
        if name == GPU and amount != int(amount):
            raise ValueError(f"{text} is not a whole number of GPUs")
        amounts[name] = str(int(amount)) if name == GPU else text
    return amounts


Amounts = Annotated[dict[str, Text], AfterValidator(_amounts)]
Id = Annotated[int, Field(ge=0, lt=2**31)]
# YAML 1.1, which Kubernetes reads, takes 0644 as octal.
Mode = Annotated[
    int, BeforeValidator(lambda text: int(text, 8) if re.fullmatch("0o?[0-7]+", str(text)) else text), Field(le=0o777)
]
PortOrName = Annotated[str, AfterValidator(lambda text: int(text) if re.fullmatch("[0-9]{1,5}", text) else text)]


class Named(Section):
    name: str
    optional: bool | None = None


class KeyReference(Named):
    key: str


class FieldReference(Section):
    api_version: str | None = None
    field_path: str


class ResourceReference(Section):
    container_name: str | None = None
    resource: str
    divisor: str | None = None


class Downward(Section):
    field_ref: FieldReference | None = None
    resource_field_ref: ResourceReference | None = None


class ValueFrom(Downward):
    config_map_key_ref: KeyReference | None = None
    secret_key_ref: KeyReference | None = None


class Variable(Section):
    name: str
    value: str | None = None
    value_from: ValueFrom | None = None


class VariablesFrom(Section):
    prefix: str | None = None
    config_map_ref: Named | None = None
    secret_ref: Named | None = None


class ContainerPort(Section):
    ignored: ClassVar = dict.fromkeys(("hostPort", "hostIP"), f"{SHARED_HOSTS}; use `kubectl port-forward`")

    name: str | None = None
    container_port: Port
    protocol: Annotated[str, one_of("TCP", "UDP", "SCTP")] | None = None


class Resources(Section):
    refused: ClassVar = {"claims": f"ask for GPUs as {GPU}"}

    limits: Amounts | None = None
    """Of `cpu`, `memory`, `ephemeral-storage`, `nvidia.com/gpu`, huge pages or another device."""
    requests: Amounts | None = None
    """A request for GPUs is also their limit."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if GPU in (self.requests or {}):
            self.limits = {GPU: (self.requests or {})[GPU], **(self.limits or {})}
        for name, wanted in (self.requests or {}).items():
            if parse_quantity(wanted) > parse_quantity(limit := (self.limits or {}).get(name, wanted)):
                raise ValueError(f"the request for {name}, {wanted}, is above its limit, {limit}")
        return self


class Mount(Section):
    ignored: ClassVar = dict.fromkeys(("mountPropagation", "recursiveReadOnly"), SHARED_HOSTS)

    name: str
    mount_path: str
    sub_path: str | None = None
    sub_path_expr: str | None = None
    read_only: bool | None = None


class Capabilities(Section):
    add: list[str] | None = None
    """Any but a container's usual ones is ignored, and so is `NET_RAW`."""
    drop: list[str] | None = None


class Security(Section):
    ignored: ClassVar = dict.fromkeys(
        ("seccompProfile", "seLinuxOptions", "appArmorProfile", "procMount", "sysctls", "windowsOptions"),
        "the cluster's own setting applies",
    )
    refused: ClassVar = {"privileged": f"{SHARED_HOSTS}. Remove it"}

    run_as_user: Id | None = None
    run_as_group: Id | None = None
    run_as_non_root: bool | None = None
    fs_group: Id | None = None
    fs_group_change_policy: str | None = None
    supplemental_groups: list[Id] | None = None
    read_only_root_filesystem: bool | None = None
    allow_privilege_escalation: bool | None = None
    capabilities: Capabilities | None = None


class Command(Section):
    command: list[Text]


class Header(Section):
    name: str
    value: Text


class Connection(Section):
    refused: ClassVar = {"host": "a probe may reach only its own task. Remove it"}

    port: PortOrName
    path: str | None = None
    scheme: str | None = None
    service: str | None = None
    http_headers: list[Header] | None = None


class Sleep(Section):
    seconds: Count


class Action(Section):
    exec: Command | None = None
    http_get: Connection | None = None
    tcp_socket: Connection | None = None
    sleep: Sleep | None = None


class Probe(Action):
    grpc: Connection | None = None
    initial_delay_seconds: Count | None = None
    period_seconds: Count | None = None
    timeout_seconds: Count | None = None
    success_threshold: Count | None = None
    failure_threshold: Count | None = None


class Hooks(Section):
    post_start: Action | None = None
    pre_stop: Action | None = None


class Container(Section):
    remarks_only: ClassVar = ("terminationMessagePath", "terminationMessagePolicy")
    ignored: ClassVar = dict.fromkeys(("stdin", "stdinOnce", "tty"), "use `jobkit exec` for a terminal")
    refused: ClassVar = {"volumeDevices": SHARED_HOSTS}

    name: str
    image: str | None = None
    image_pull_policy: Annotated[str, one_of("Always", "IfNotPresent", "Never")] | None = None
    command: list[Text] | None = None
    args: list[Text] | None = None
    working_dir: str | None = None
    env: list[Variable] | None = None
    env_from: list[VariablesFrom] | None = None
    ports: list[ContainerPort] | None = None
    resources: Resources | None = None
    volume_mounts: list[Mount] | None = None
    security_context: Security | None = None
    lifecycle: Hooks | None = None
    liveness_probe: Probe | None = None
    readiness_probe: Probe | None = None
    startup_probe: Probe | None = None
    restart_policy: str | None = None


class Item(Downward):
    key: str | None = None
    path: str
    mode: Mode | None = None


class Files(Section):
    name: str | None = None
    secret_name: str | None = None
    optional: bool | None = None
    items: list[Item] | None = None
    default_mode: Mode | None = None


class Projection(Section):
    refused: ClassVar = {"serviceAccountToken": NO_RIGHTS}

    config_map: Files | None = None
    secret: Files | None = None
    downward_api: Files | None = Field(None, alias="downwardAPI")


class Projected(Section):
    sources: list[Projection]
    default_mode: Mode | None = None


class Claim(Section):
    claim_name: str
    read_only: bool | None = None


class Scratch(Section):
    medium: Annotated[str, one_of("", "Memory")] | None = None
    size_limit: Annotated[str, BeforeValidator(units.size)] | None = None


class HostFolder(Section):
    remarks_only: ClassVar = ("type",)

    path: Annotated[str, Field(pattern="^/")]


class PodVolume(Projection):
    refused: ClassVar = dict.fromkeys(
        (*OTHER_STORAGE, *CLOUD_STORAGE),
        "it could reach other users' files. Name a shared data volume as a persistentVolumeClaim, or remove the "
        "volume and mount a folder of your own with --volume :FOLDER:/PATH",
    )

    name: str
    persistent_volume_claim: Claim | None = None
    empty_dir: Scratch | None = None
    projected: Projected | None = None
    host_path: HostFolder | None = None
    """`/dev/shm` is the task's own. Any other must lie in a shared data volume of yours, which takes its place."""


class Toleration(Section):
    key: str = ""
    operator: str | None = None
    value: str | None = None
    effect: str | None = None
    toleration_seconds: int | None = None


class Requirement(Section):
    key: str
    operator: Annotated[str, one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")]
    values: list[str] | None = None


class Term(Section):
    match_expressions: list[Requirement] | None = None
    match_fields: list[Requirement] | None = None


class Terms(Section):
    node_selector_terms: list[Term]


class NodeAffinity(Section):
    ignored: ClassVar = {"preferredDuringSchedulingIgnoredDuringExecution": PLACED_FOR_YOU}

    required_during_scheduling_ignored_during_execution: Terms | None = None


class Affinity(Section):
    ignored: ClassVar = dict.fromkeys(("podAffinity", "podAntiAffinity"), PLACED_FOR_YOU)

    node_affinity: NodeAffinity | None = None


class HostAlias(Section):
    ip: str
    hostnames: list[str]


class DnsOption(Section):
    name: str
    value: str | None = None


class Dns(Section):
    nameservers: list[str] | None = None
    searches: list[str] | None = None
    options: list[DnsOption] | None = None


class Pod(Section):
    remarks_only: ClassVar = ("os",)
    ignored: ClassVar = {
        **dict.fromkeys(("schedulerName", "topologySpreadConstraints"), PLACED_FOR_YOU),
        **dict.fromkeys(("priority", "priorityClassName", "preemptionPolicy"), "use --priority"),
        **dict.fromkeys(("serviceAccount", "serviceAccountName", "automountServiceAccountToken"), NO_RIGHTS),
        **dict.fromkeys(("hostNetwork", "hostIPC", "hostPID"), SHARED_HOSTS),
        **dict.fromkeys(("hostname", "subdomain", "enableServiceLinks"), "tasks are named ROLE-INDEX.JOB"),
        "runtimeClassName": "hosts with GPUs use NVIDIA's runtime anyway",
        "shareProcessNamespace": "the task's supervisor must be its first process",
    }

    containers: Annotated[list[Container], Field(min_length=1, max_length=16)]
    """Up to 16. The first is the task."""
    init_containers: list[Container] | None = None
    volumes: list[PodVolume] | None = None
    image_pull_secrets: list[Named] | None = None
    security_context: Security | None = None
    node_name: str | None = None
    """Becomes a node selector."""
    node_selector: dict[str, Text] | None = None
    tolerations: Annotated[list[Toleration], Field(max_length=64)] | None = None
    """One that covers the control host's taint is ignored."""
    affinity: Affinity | None = None
    host_aliases: list[HostAlias] | None = None
    dns_config: Dns | None = None
    dns_policy: str | None = None
    restart_policy: Annotated[str, one_of("Never", "OnFailure", "Always")] | None = None
    """The role's `restartPolicy` applies instead."""
    termination_grace_period_seconds: Annotated[int, Field(ge=0, le=MAX_GRACE_SECONDS)] | None = None
    """The job's `grace` applies instead."""
    active_deadline_seconds: Annotated[int, Field(ge=1, lt=2**31)] | None = None


class Metadata(Section):
    remarks_only: ClassVar = ("creationTimestamp", "name", "generateName", "namespace")

    labels: dict[str, Text] | None = None
    """One with a prefix that the cluster keeps for itself, such as `jobkit.dev/`, is ignored."""
    annotations: dict[str, Text] | None = None
    """As for `labels`."""


class Template(Section):
    metadata: Metadata | None = None
    spec: Pod


def read(source: Source, location: Location, main: str = "") -> Json:
    """Return the template with the types that Kubernetes wants, and without what the cluster would refuse.

    The task is the container named `main`, or else the first.
    """
    template: Json = source.parse(Template, location).model_dump(by_alias=True, exclude_none=True, warnings=False)
    pod, at = template["spec"], (*location, "spec")
    for kind, marks in template.get("metadata", {}).items():
        for key in list(filter(RESERVED_KEY.match, marks)):
            source.ignore((*location, "metadata", kind, key), "the cluster keeps that prefix for itself")
            del marks[key]
    if node := pod.pop("nodeName", None):
        pod.setdefault("nodeSelector", {})["kubernetes.io/hostname"] = node
    for place, toleration in reversed(list(enumerate(pod.get("tolerations", [])))):
        if toleration["key"] in ("", "node-role.kubernetes.io/control-plane"):
            source.warn((*at, "tolerations", place), "this toleration is ignored: it covers the control host's taint.")
            del pod["tolerations"][place]
    for place, volume in enumerate(pod.get("volumes", [])):
        if (path := volume.get("hostPath", {}).get("path", "")).rstrip("/") == SHARED_MEMORY:
            pod["volumes"][place] = {"name": volume["name"], "emptyDir": {"medium": "Memory"}}
        elif path and (note := _host_folder_note(pod, volume["name"], path)) not in source.remarks.notes:
            source.remarks.notes.append(note)
    pod_checks.check(source, location, template, main)
    template["spec"] = {key: value for key, value in pod.items() if value not in ({}, [])}
    return {key: value for key, value in template.items() if value}


def _host_folder_note(pod: Json, volume: str, path: str) -> str:
    mounts = (mount for container in pod["containers"] for mount in container.get("volumeMounts", []))
    place = next((mount["mountPath"] for mount in mounts if mount["name"] == volume), "/PATH")
    return (
        f"The host's {path} must lie in a shared data volume that you are granted, unless a folder of your own takes "
        f"its place: --volume :{path.rstrip('/').rpartition('/')[2] or 'FOLDER'}:{place}"
    )
