"""A stored job with the user's flags laid over it: for a resume with changes, and for a new job like it."""

import os
import re
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from jobkit.errors import InvalidJob
from jobkit.model import API_VERSION, KIND, SERVICE_LABEL, Json, input_variable
from jobkit.model.elastic import ElasticJob
from jobkit.model.job import Job, main_container
from jobkit.model.submission import Remarks, Submission
from jobkit.model.volume import VOLUME
from jobkit_formats import launchers, native, resource, secret_variables
from jobkit_formats.native import NativeJob, Role
from jobkit_formats.uploads import REQUIREMENTS_NOTE, note_requirements, to_submission

# These say what was asked of one job, and not what it is.
REQUESTS = ("suspend", "kill", "rerun", "displayName")
_BUILT_IMAGE = re.compile(r"[^/]+/users/[^/]+/[^/]+@sha256:\w+")


def changed(job: Job, flags: NativeJob, code: Path | None) -> Submission:
    if isinstance(job, ElasticJob) or "serving" in job.spec:
        what = "serves a model" if "serving" in job.spec else "is an AdaptDLJob"
        raise InvalidJob(f"{job.name} {what}, so it cannot be changed or copied this way. Submit it anew.")
    spec = deepcopy(job.spec)
    sizes = {role["name"]: Role(replicas=role["replicas"]) for role in spec["roles"]}
    resized = native.resized(sizes) if flags.replicas else ()
    for role in spec["roles"]:
        if flags.replicas and role["name"] in resized:
            role["replicas"] = flags.replicas
            role |= {key: min(role[key], flags.replicas) for key in ("minReplicas", "minSucceeded") if key in role}
        if flags.sku or flags.pinned_cell:  # a pinned cell has a SKU of its own
            for key, value in {"sku": flags.sku, "pinnedCell": flags.pinned_cell}.items():
                role.update({key: value}) if value else role.pop(key, None)
        resource.lay_over(role, flags, [])
    spec |= resource.job_fields(flags)
    document: Json = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": job.name}, "spec": spec}
    chosen = job.resource["metadata"].get("annotations", {}).get(REQUIREMENTS_NOTE)
    if code and chosen and not flags.requirements:
        flags = flags.model_copy(update={"requirements": native.requirements_file(chosen, code)})
    secrets = secret_variables.withhold(document, also=secret_variables.names_in(job.resource))
    submission = replace(_uploads(Job(document), flags, code), resource=document, secrets=secrets)
    note_requirements(document, flags.requirements or chosen, code)
    launchers.check(Job(document), code, submission.remarks)
    return submission


def _uploads(job: Job, flags: NativeJob, code: Path | None) -> Submission:
    """A job whose image was built from a Dockerfile gets a new build."""
    built = [main for main in map(main_container, job.roles.values()) if _BUILT_IMAGE.fullmatch(main.get("image", ""))]
    build = bool(code and built and not flags.image and os.path.isfile(code / "Dockerfile"))
    for main in built if build else ():
        del main["image"]
    folder = str(code.absolute()) if code else "false"
    wanted = NativeJob.model_construct(
        name=job.name, code=folder, build=build, command=["true"], hf=flags.hf, requirements=flags.requirements
    )
    submission = to_submission(wanted, True, Remarks())
    return replace(submission, code=Path(folder)) if code and "code" in job.spec else submission


def like(job: Job, flags: NativeJob, code: Path | None) -> Submission:
    if SERVICE_LABEL in job.labels:
        raise InvalidJob(f"{job.name} is a {job.labels[SERVICE_LABEL]}. Start another as you started it, with --name.")
    if flags.archives:
        raise InvalidJob("--archive cannot be added to another job's code. Submit the folder, without --from.")
    if flags.image and "packages" in job.spec and not (code or flags.requirements):
        raise InvalidJob(f"{job.name}'s packages are for its own image. With --image, also name the project's folder.")
    submission = changed(job, flags, code)
    spec: Json = submission.resource["spec"]
    for key in REQUESTS:
        spec.pop(key, None)
    if code:
        spec.pop("mendedCode", None)
    # What it came after has succeeded, and may have been removed since.
    if "inputs" in job.status and flags.after is None:
        spec.pop("after", None)
        inputs = {input_variable(name): f"{VOLUME}/{folder}/output" for name, folder in job.status["inputs"].items()}
        for main in map(main_container, spec["roles"]):
            main["env"] = [*({"name": name, "value": path} for name, path in inputs.items()), *main.get("env", [])]
    submission.resource["metadata"]["name"] = flags.name or job.name
    return replace(submission, exact_name=flags.name is not None)
