"""Reads Volcano's Job, with its plugins and its policies."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import Field

from jobkit.model import Json
from jobkit.model.spec import MAX_TASKS, JobSpec
from jobkit_formats import native
from jobkit_formats.documents import Location
from jobkit_formats.generated import checked_as
from jobkit_formats.kubernetes import manifest, mpi
from jobkit_formats.kubernetes.manifest import Manifest, RunPolicy
from jobkit_formats.native import NativeJob, role_name
from jobkit_formats.overlay import Request, assemble
from jobkit_formats.schema import Count, Listed, Section, Source, Text, one_of

DEFAULT_RETRIES = 3
PLUGINS = ("svc", "env", "ssh", "pytorch", "tensorflow", "mpi")
TENSORFLOW_ROLES = ("chief", "evaluator", "ps", "worker")
FAILURES = {"PodFailed", "TaskFailed", "*"}


class Policy(Section):
    ignored: ClassVar = {"timeout": "the action is taken at once"}

    action: str
    event: str | None = None
    events: Annotated[list[str], Listed] = Field(default_factory=list)
    exit_code: int | None = None


class Task(Section):
    # A task's command starts only once all the tasks are there.
    remarks_only: ClassVar = ("dependsOn", "minAvailable", "topologyPolicy")
    ignored: ClassVar = {"partitionPolicy": "jobkit places the tasks itself"}

    name: str = ""
    replicas: Annotated[int, Field(ge=0, le=MAX_TASKS)] = 1
    max_retry: int | None = None
    policies: list[Policy] = Field(default_factory=list)
    template: dict[str, Any]


class Volume(Section):
    mount_path: Annotated[str, Field(pattern="^/")]
    volume_claim_name: str | None = None
    volume_claim: dict[str, Any] | None = None


class Spec(Section):
    remarks_only: ClassVar = ("schedulerName", "runningEstimate")
    ignored: ClassVar = {
        "queue": manifest.NO_QUEUES,
        "priorityClassName": "use --priority",
        "networkTopology": "jobkit places the tasks itself, as close together as it can",
    }

    tasks: Annotated[list[Task], Field(min_length=1)]
    min_available: Count | None = None
    min_success: Count | None = None
    max_retry: Count = DEFAULT_RETRIES
    policies: list[Policy] = Field(default_factory=list)
    plugins: dict[str, list[Text] | None] = Field(default_factory=dict)
    volumes: list[Volume] = Field(default_factory=list)
    ttl_seconds_after_finished: Annotated[int, checked_as(JobSpec, "ttl_seconds_after_finished")] | None = None


class VolcanoManifest(Manifest):
    kind: Annotated[str, one_of("Job")]


def translate(source: Source, request: Request) -> NativeJob:
    head = manifest.read(source, VolcanoManifest)
    spec, job = source.parse(Spec, ("spec",)), head.metadata.host_name
    roles: dict[str, Json] = {}
    settings: Json = {}
    for place, task in enumerate(spec.tasks):
        at, name = ("spec", "tasks", place), task.name or f"default{place}"
        if name in roles:
            raise source.error((*at, "name"), f"there is already a task {name!r}. Choose another name.")
        if not task.replicas:
            continue
        template = manifest.template(source, (*at, "template"))
        restarts = template["spec"].pop("restartPolicy", "Never")
        role: Json = {"replicas": task.replicas, "template": template, "variables": {}, "env": {}}
        roles[name] = role
        role["volumes"] = [_mount(volume, job, number) for number, volume in enumerate(spec.volumes)] or None
        role["aliases"] = head.metadata.names_of(f"{job}-{role_name(name)}-{{{{index}}}}", job)
        if restarts != "Never":
            retries = DEFAULT_RETRIES if task.max_retry is None else task.max_retry
            role |= {"restartPolicy": restarts, "maxRestarts": None if retries < 0 else retries}
        for owner, policies in ((("spec",), spec.policies), (at, task.policies)):
            for number, policy in enumerate(policies):
                settings |= _apply(source, (*owner, "policies", number), policy, role, spec.max_retry)
    if not roles:
        raise source.error(("spec", "tasks"), "no task has a replica. Give one some.")
    _count_successes(source, spec, roles)
    _plug_in(source, {name: words or [] for name, words in spec.plugins.items()}, roles)
    for role in roles.values():
        role["variables"], role["env"] = (manifest.unless_set(role, role[key]) or None for key in ("variables", "env"))
    cleanup = RunPolicy.model_construct(ttl_seconds_after_finished=spec.ttl_seconds_after_finished)
    return assemble(source, settings | manifest.job_settings(source, request, head, roles, cleanup), request.flags)


def _mount(volume: Volume, job: str, number: int) -> str:
    """A claim that the job would have made for itself becomes a folder on the user's volume."""
    return f"{volume.volume_claim_name or f':volumes/{job}-{number}'}:{volume.mount_path}"


def _apply(source: Source, at: Location, policy: Policy, role: Json, retries: int) -> Json:
    """Change the role, and return the settings that are the job's. A job that loses a pod always starts again."""
    events = {*policy.events, policy.event or ("PodFailed" if policy.exit_code else "")} - {
        "",
        "PodEvicted",
        "PodPending",
    }
    if policy.action == "CompleteJob" and "TaskCompleted" in events:
        role["minSucceeded"] = role["replicas"]
    elif policy.action == "RestartJob" and events & FAILURES:
        return {"retries": retries}
    elif policy.action in ("RestartTask", "RestartPod") and events & FAILURES:
        role |= {"restartPolicy": "OnFailure", "maxRestarts": retries}
    elif events and not (policy.action in ("AbortJob", "TerminateJob") and events <= FAILURES):
        source.warn(at, f"this policy is ignored: jobkit cannot {policy.action} on {min(events)}.")
    return {}


def _count_successes(source: Source, spec: Spec, roles: dict[str, Json]) -> None:
    total = sum(role["replicas"] for role in roles.values())
    if spec.min_success and len(roles) == 1:
        for role in roles.values():
            role["minSucceeded"] = min(spec.min_success, total)
    elif spec.min_success and spec.min_success < total:
        source.ignore(("spec", "minSuccess"), "give the deciding task the policy TaskCompleted, CompleteJob")
    if spec.min_available and spec.min_available < total:
        source.ignore(("spec", "minAvailable"), "all of the tasks start together")


def _plug_in(source: Source, plugins: dict[str, list[str]], roles: dict[str, Json]) -> None:
    for name in plugins.keys() - set(PLUGINS):
        source.ignore(("spec", "plugins", name), f"the plugins here are {', '.join(PLUGINS)}")

    def option(plugin: str, name: str, default: str) -> str:
        found = re.search(rf"-{name}[= ]([\w-]+)", " ".join(plugins[plugin]))
        return found[1] if found else default

    def hosts(task: str, block: str = "each") -> str:
        return f"{{{{{block} {role_name(task)}}}}}{{{{host}}}}{{{{end}}}}"

    def count(*tasks: str) -> str:
        return "{{" + " + ".join(f"{role_name(task)}.count" for task in tasks) + "}}"

    for name, role in roles.items():
        variables = role["variables"]
        if plugins.keys() - {"env", "ssh"}:
            for task, spelt in ((task, task.replace("-", "_")) for task in roles):
                variables |= {f"VC_{spelt.upper()}_HOSTS": hosts(task), f"VC_{spelt.upper()}_NUM": count(task)}
                role.setdefault("generatedFiles", {})[f"/etc/volcano/{spelt}.host"] = hosts(task, "lines")
        if "env" in plugins:
            variables |= dict.fromkeys(("VC_TASK_INDEX", "VK_TASK_INDEX"), "{{index}}")
        if plugins.keys() & {"ssh", "mpi"}:
            role |= {"ssh": True, "remoteCommands": True}
            main = role["template"]["spec"]["containers"][0]
            mpi.without_sshd(main, is_worker=bool(main.keys() & {"command", "args"}))
        if "mpi" in plugins and name == option("mpi", "master", "master"):
            variables |= {"MPI_HOST": hosts(worker)} if (worker := option("mpi", "worker", "worker")) in roles else {}
        if "pytorch" in plugins and (master := option("pytorch", "master", "master")) in roles:
            group = [task for task in (master, option("pytorch", "worker", "worker")) if task in roles]
            variables |= {"MASTER_ADDR": f"{{{{{role_name(master)}-0.host}}}}", "WORLD_SIZE": count(*group)}
            variables |= {"MASTER_PORT": option("pytorch", "port", "23456")}
            variables |= {"RANK": "0" if name == master else "{{index + 1}}"} if name in group else {}
        if "tensorflow" in plugins and sum(each["replicas"] for each in roles.values()) > 1:
            kinds = {option("tensorflow", kind, kind): kind for kind in TENSORFLOW_ROLES}
            port = option("tensorflow", "port", "2222")
            cluster = ",".join(native.addresses(role_name(it), port, kinds[it]) for it in roles if it in kinds)
            own = '"task":{"type":"' + kinds.get(name, role_name(name)) + '","index":{{index}}}'
            variables["TF_CONFIG"] = '{"cluster":{' + cluster + "}," + own + "}"
