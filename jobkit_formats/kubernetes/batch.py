"""Reads a batch/v1 Job, as one task, as an array or as a gang."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import Field

from jobkit.model import ELEMENT_LABEL, INDEX_LABEL, Json
from jobkit.model.job import to_name
from jobkit.model.spec import MAX_ELEMENTS, MAX_TASKS
from jobkit.model.submission import containers
from jobkit_formats.kubernetes import manifest
from jobkit_formats.kubernetes.manifest import Manifest, RunPolicy
from jobkit_formats.native import DEFAULT_ROLE, NativeJob
from jobkit_formats.overlay import Request, assemble
from jobkit_formats.schema import Count, Section, Source, one_of

INDEX_VARIABLE = "JOB_COMPLETION_INDEX"
# Programs that are told of one of these must meet each other.
_RENDEZVOUS = re.compile(r"(?i)master[-_]addr|rdzv[-_]endpoint|coordinator[-_]address|main_process_ip|TF_CONFIG|nnodes")


class SuccessRule(Section):
    succeeded_indexes: str | None = None
    succeeded_count: Count | None = None


class SuccessPolicy(Section):
    rules: list[SuccessRule]


class Spec(RunPolicy):
    remarks_only: ClassVar = ("selector", "manualSelector", "podReplacementPolicy")
    ignored: ClassVar = {
        **RunPolicy.ignored,
        "podFailurePolicy": "every failure costs a retry, and a lost or drained node costs none",
        "maxFailedIndexes": "one element's failure stops no other",
    }

    parallelism: Annotated[int, Field(ge=0, le=MAX_TASKS)] = 1
    completions: Annotated[int, Field(ge=1, le=MAX_ELEMENTS)] | None = None
    completion_mode: Annotated[str, one_of("Indexed", "NonIndexed")] = "NonIndexed"
    backoff_limit_per_index: Count | None = None
    success_policy: SuccessPolicy | None = None
    template: dict[str, Any]


class JobManifest(Manifest):
    kind: Annotated[str, one_of("Job")]


def translate(source: Source, request: Request) -> NativeJob:
    head = manifest.read(source, JobManifest)
    spec = source.parse(Spec, ("spec",))
    is_indexed, count = spec.completion_mode == "Indexed", spec.completions
    if is_indexed and not count:
        raise source.error(("spec", "completionMode"), "an Indexed Job needs `completions`. Add it.")
    # Our own names take the place of these.
    given = source.content["spec"]["template"].get("spec")
    subdomain = given.pop("subdomain", None) if isinstance(given, dict) else None
    template = manifest.template(source, ("spec", "template"))
    template["spec"].pop("restartPolicy", None)
    services = manifest.headless_services(source)
    meets = bool(subdomain or services or _RENDEZVOUS.search(str(template)))
    role: Json = {"template": template}
    settings: Json = {"retries": next(it for it in (*_limits(spec), manifest.RETRIES) if it is not None)}
    spec.suspend = spec.suspend or not spec.parallelism
    if count and count > 1 and meets and spec.parallelism >= count:
        role |= {"replicas": count, "aliases": _names(head, subdomain, services)} | _success(source, spec)
        source.remarks.notes.append(f"Its {count} pods find each other, so they start and stop together, as a gang.")
    elif count and count > 1:
        settings |= {"array": f"0-{count - 1}", "atOnce": spec.parallelism or None}
        source.remarks.notes.append(f"Its {count} pods are an array, of which {spec.parallelism or 1} run at a time.")
        if spec.success_policy:
            source.ignore(("spec", "successPolicy"), "every element of an array runs")
    elif not count and spec.parallelism > 1:  # These share a work queue, and one success is enough.
        role |= {"replicas": spec.parallelism, "gang": None if meets else False, "maxFailed": spec.parallelism - 1}
    _give_index(template, head, ELEMENT_LABEL if "array" in settings else INDEX_LABEL, is_indexed)
    settings |= manifest.job_settings(source, request, head, {DEFAULT_ROLE: role}, spec)
    return assemble(source, settings, request.flags)


def _limits(spec: Spec) -> tuple[int | None, int | None]:
    return spec.backoff_limit_per_index, spec.backoff_limit


def _names(head: Manifest, subdomain: object, services: list[str]) -> list[str]:
    """A Service's own name leads to the first of the tasks, which is the one that a selector usually picks."""
    domain = to_name(str(subdomain or next(iter(services), head.metadata.host_name)), 63)
    own = [name for service in services[:1] for name in head.metadata.names_of(to_name(service, 63))]
    return [*head.metadata.names_of(head.metadata.host_name + "-{{index}}", domain), *own[:1], *own[2:]]


def _success(source: Source, spec: Spec) -> Json:
    match spec.success_policy.rules if spec.success_policy else []:
        case []:
            return {}
        case [SuccessRule(succeeded_indexes="0")]:
            return {"succeedWithFirst": True}
        case [SuccessRule(succeeded_indexes=None, succeeded_count=int(least))]:
            return {"minSucceeded": least}
    source.ignore(("spec", "successPolicy"), "the job succeeds when all its tasks have")
    return {}


def _give_index(template: Json, head: Manifest, label: str, is_indexed: bool) -> None:
    """The index comes from a label, so that init containers have it too."""
    path = f"metadata.labels['{label}']"
    for container in containers({"spec": {"template": template}}):
        for variable in container.get("env", []):
            wanted = variable.get("valueFrom", {}).get("fieldRef", {})
            if "job-completion-index" in wanted.get("fieldPath", ""):
                wanted["fieldPath"] = path
            elif "job-name" in wanted.get("fieldPath", ""):
                del variable["valueFrom"]
                variable["value"] = head.metadata.host_name
        if is_indexed and all(it["name"] != INDEX_VARIABLE for it in container.get("env", [])):
            index = {"name": INDEX_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": path}}}
            container["env"] = [index, *container.get("env", [])]
    for item in (
        it for volume in template["spec"].get("volumes", []) for it in volume.get("downwardAPI", {}).get("items", [])
    ):
        if "job-completion-index" in item.get("fieldRef", {}).get("fieldPath", ""):
            item["fieldRef"]["fieldPath"] = path
