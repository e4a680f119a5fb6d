"""Reads an AdaptDLJob. It is checked and given its flags as a job of one role, but stays upstream's own resource."""

import os
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field

from jobkit.errors import InvalidJob
from jobkit.model import Json, elastic
from jobkit.model.job import Job
from jobkit.model.spec import MAX_TASKS
from jobkit.model.submission import Submission
from jobkit_formats import declared, pod, units
from jobkit_formats.kubernetes.manifest import Metadata
from jobkit_formats.mounts import SHARED_MEMORY
from jobkit_formats.native import NativeJob
from jobkit_formats.overlay import Request, assemble
from jobkit_formats.schema import Replicas, Section, Source, one_of
from jobkit_formats.uploads import NOT_BUILT, complete, to_submission

CHOSEN_BY_ADAPTDL = "AdaptDL chooses among the elastic nodes without looking at it"


class Spec(Section):
    template: dict[str, Any]
    min_replicas: Annotated[int, Field(ge=0, le=MAX_TASKS)] | None = None
    max_replicas: Replicas | None = None
    preemptible: bool | None = None


class AdaptDLJob(Section):
    remarks_only: ClassVar = ("status",)

    api_version: Annotated[str, one_of(elastic.API_VERSION)] = elastic.API_VERSION
    kind: Annotated[str, one_of(elastic.KIND)]
    metadata: Metadata = Field(default_factory=Metadata)
    spec: Spec


def load(source: Source, request: Request) -> Submission:
    job = complete(_translate(source, request), source, request, foreign=True)
    return _as_elastic(to_submission(job, request.flags.name is not None, source.remarks), source, request)


def _translate(source: Source, request: Request) -> NativeJob:
    job, flags = source.parse(AdaptDLJob), request.flags
    for flag, setting in declared.flags().items():
        # An annotation can stand for a few settings. A variable stands for autosave.
        if flags.given(flag) is not None and setting.name not in elastic.ANNOTATIONS and flag != "autosave":
            raise InvalidJob(f"{declared.spelling(flag)} is not for an AdaptDLJob, which AdaptDL places. Remove it.")
    if flags.array or flags.sweep:
        raise InvalidJob("An AdaptDLJob cannot be an array. Submit it once for each value.")
    if flags.hf or flags.requirements not in (None, "false"):
        raise InvalidJob("--hf and --requirements are not for an AdaptDLJob. Use a Dockerfile.")
    if (job.spec.min_replicas or 0) > (job.spec.max_replicas or MAX_TASKS):
        raise source.error(("spec", "minReplicas"), "minReplicas is above maxReplicas. Lower it.")
    template = pod.read(source, ("spec", "template"))
    _drop_what_would_not_start(source, template["spec"])
    code = (request.code or request.folder).absolute()
    if not flags.image and os.path.isfile(code / "Dockerfile"):
        if request.ship_code is False:
            source.keep_warning(NOT_BUILT)
        else:  # upstream's CLI also replaces the image with the build
            template["spec"]["containers"][0].pop("image", None)
    name = job.metadata.name or (job.metadata.generate_name or "").rstrip("-") or None
    settings = {"name": name, "code": str(code), "template": template}
    return assemble(source, settings, flags.model_copy(update={"replicas": None}))


def _drop_what_would_not_start(source: Source, pod_spec: Json) -> None:
    at = ("spec", "template", "spec")
    for key in ("nodeSelector", "affinity"):
        if pod_spec.pop(key, None):
            source.ignore((*at, key), CHOSEN_BY_ADAPTDL)
    for place, container in enumerate(pod_spec["containers"]):
        for mount in list(container.get("volumeMounts", [])):
            if mount["mountPath"].rstrip("/") == SHARED_MEMORY:
                source.warn((*at, "containers", place), f"the mount at {SHARED_MEMORY} is ignored: AdaptDL adds one.")
                container["volumeMounts"].remove(mount)


def _as_elastic(submission: Submission, source: Source, request: Request) -> Submission:
    """Return the AdaptDLJob that runs the role of this TrainingJob."""
    given, fixed = source.parse(AdaptDLJob), Job(submission.resource)
    (role,) = fixed.roles.values()
    spec = given.spec.model_dump(by_alias=True, exclude_none=True) | {"template": role.template}
    if most := request.flags.replicas:
        spec |= {"maxReplicas": most, "minReplicas": min(most, given.spec.min_replicas or 0)}
    pod_spec = role.pod
    if (grace := request.flags.given("grace")) is not None:
        pod_spec["terminationGracePeriodSeconds"] = grace
    if (autosave := request.flags.given("autosave")) is not None:
        role.main.setdefault("env", []).append({"name": elastic.AUTOSAVE_VARIABLE, "value": str(autosave)})
    if secret := os.environ.get("ADAPTDL_SUBMIT_REPO_CREDS"):
        pod_spec.setdefault("imagePullSecrets", []).append({"name": secret})
    marks = {"labels": given.metadata.labels, "annotations": _storage(request.format_flags)}
    metadata = {"name": fixed.name} | {key: value for key, value in marks.items() if value}
    resource = {"apiVersion": elastic.API_VERSION, "kind": elastic.KIND, "metadata": metadata, "spec": spec}
    return replace(submission, resource=resource, repository=os.environ.get("ADAPTDL_SUBMIT_REPO") or None)


def _storage(flags: dict[str, Any]) -> dict[str, str]:
    name, size = flags.get("checkpoint_storage_class"), flags.get("checkpoint_storage_size")
    if size and not name:
        raise InvalidJob("--checkpoint-storage-size is for a claim of the job's own. Add --checkpoint-storage-class.")
    try:
        wanted = {"storage_class": name, "storage_size": size and units.size(size)}
    except ValueError as error:
        raise InvalidJob(f"--checkpoint-storage-size: {error}.") from error
    return {elastic.ANNOTATIONS[field]: value for field, value in wanted.items() if value}
