"""Lays the user's flags over a stored job, for a resume with changes or for a new job like it."""

import os
import re
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from pydantic.alias_generators import to_camel

from jobkit.errors import InvalidJob
from jobkit.model import API_VERSION, KIND, SERVICE_LABEL, input_variable
from jobkit.model.elastic import ElasticJob
from jobkit.model.job import Job
from jobkit.model.spec import ArraySpec, JobSpec
from jobkit.model.submission import Remarks, Submission
from jobkit.model.volume import OUTPUT, as_tasks_see
from jobkit_formats import arrays, launchers, overlay, resource, secret_variables
from jobkit_formats.native import HARDWARE, NativeJob, Role
from jobkit_formats.uploads import REQUIREMENTS_NOTE, note_requirements, to_submission

# These say what was asked of one job, and not what it is.
REQUESTS = ("suspend", "kill", "rerun", "displayName")
_BUILT_IMAGE = re.compile(r"[^/]+/users/[^/]+/[^/]+@sha256:\w+")


def changed(job: Job, flags: NativeJob, code: Path | None) -> Submission:
    if isinstance(job, ElasticJob) or job.spec.serving:
        what = "serves a model" if job.spec.serving else "is an AdaptDLJob"
        raise InvalidJob(f"{job.name} {what}, so it cannot be changed or copied this way. Submit it anew.")
    # The copy starts from the stored JSON, so that it keeps the fields that a newer release wrote.
    spec = deepcopy(job.resource["spec"]) | resource.job_fields(flags)
    given = resource.role_fields(flags)
    for role in spec["roles"]:
        for key in map(to_camel, HARDWARE) if any(map(flags.given, HARDWARE)) else ():
            if key not in given:
                role.pop(key, None)
        role |= given
    edited = Job({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": job.name}, "spec": spec})
    _change_roles(edited.spec, flags)
    chosen = job.metadata.annotations.get(REQUIREMENTS_NOTE)
    if code and chosen and not flags.requirements:
        flags = flags.model_copy(update={"requirements": overlay.requirements_file(chosen, code)})
    submission = _uploads(edited, flags, code)
    launchers.check(edited, code, submission.remarks)
    document = edited.resource
    secrets = secret_variables.withhold(document, also=secret_variables.names_in(job.resource))
    note_requirements(document, flags.requirements or chosen, code)
    return replace(submission, resource=document, secrets=secrets)


def _change_roles(spec: JobSpec, flags: NativeJob) -> None:
    sizes = {role.name: Role(replicas=role.replicas) for role in spec.roles}
    resized = overlay.resized(sizes) if flags.replicas else ()
    for role in spec.roles:
        if flags.replicas and role.name in resized:
            role.replicas = flags.replicas
            role.min_replicas = role.min_replicas and min(role.min_replicas, flags.replicas)
            role.min_succeeded = role.min_succeeded and min(role.min_succeeded, flags.replicas)
        resource.lay_over(role, flags, [])


def _uploads(job: Job, flags: NativeJob, code: Path | None) -> Submission:
    """Return what must be sent. A job whose image was built from a Dockerfile gets a new build."""
    built = [role.main for role in job.spec.roles if _BUILT_IMAGE.fullmatch(role.main.get("image", ""))]
    build = bool(code and built and not flags.image and os.path.isfile(code / "Dockerfile"))
    for main in built if build else ():
        del main["image"]
    folder = str(code.absolute()) if code else "false"
    wanted = NativeJob.model_construct(
        name=job.name, code=folder, build=build, command=["true"], hf=flags.hf, requirements=flags.requirements
    )
    submission = to_submission(wanted, True, Remarks())
    return replace(submission, code=Path(folder)) if code and job.spec.code else submission


def like(job: Job, flags: NativeJob, code: Path | None) -> Submission:
    if SERVICE_LABEL in job.labels:
        raise InvalidJob(f"{job.name} is a {job.labels[SERVICE_LABEL]}. Start another as you started it, with --name.")
    if job.spec.element:
        raise InvalidJob(f"{job.title} is an element. Copy it with `jobkit submit --from {job.title}`.")
    if flags.archives:
        raise InvalidJob("--archive cannot be added to another job's code. Submit the folder, without --from.")
    if flags.image and job.spec.packages and not (code or flags.requirements):
        raise InvalidJob(f"{job.name}'s packages are for its own image. With --image, also name the project's folder.")
    submission = changed(job, flags, code)
    for key in REQUESTS:
        submission.resource["spec"].pop(key, None)
    new = submission.new_job()
    new.metadata.name, new.spec.array = flags.name or job.name, _array(job.spec.array, flags)
    if code:
        new.spec.mended_code = None
    # The jobs that it came after have succeeded, and may have been removed since.
    if job.status.inputs and flags.given("after") is None:
        new.spec.after = []
        inputs = {input_variable(name): as_tasks_see(folder, OUTPUT) for name, folder in job.status.inputs.items()}
        for main in (role.main for role in new.spec.roles):
            main["env"] = [*({"name": name, "value": path} for name, path in inputs.items()), *main.get("env", [])]
    arrays.check_placeholders(new.resource, submission.remarks)
    return replace(submission, resource=new.resource, exact_name=flags.name is not None)


def _array(old: ArraySpec | None, flags: NativeJob) -> ArraySpec | None:
    """Return the copy's elements. Nothing that was asked of the original's is asked of them."""
    if not old or flags.array or flags.sweep:
        kept = flags.sweep.keys() if isinstance(flags.sweep, dict) else flags.sweep[0].keys() if flags.sweep else ()
        if old and not (old.grid and isinstance(flags.sweep, dict)) and (lost := set(old.names) - set(kept)):
            raise InvalidJob(f"That job also sweeps {min(lost)}, which would have no value. Add --sweep {min(lost)}=…")
        grid = dict(zip(old.names, old.grid, strict=False)) if old else {}
        sweep = grid | flags.sweep if isinstance(flags.sweep, dict) else flags.sweep
        if not (given := arrays.to_spec(flags.array, sweep, flags.at_once, flags.metric)):
            return None
        new = ArraySpec.from_json(given)
    else:
        new = ArraySpec(old.indexes, old.names, old.grid, old.points, flags.at_once, flags.metric)
    if old:
        new.at_once, new.metric = new.at_once or old.at_once, new.metric or old.metric
    return new
