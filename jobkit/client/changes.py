"""Turns a changed copy of a stored job into what the cluster needs: a patch of the job, or its secrets anew."""

import base64
import re
from copy import deepcopy
from dataclasses import replace

from jobkit.client import attachments
from jobkit.client.api import Api
from jobkit.client.progress import Progress
from jobkit.client.submitting import Submitter
from jobkit.errors import InvalidJob, NotFound
from jobkit.model import Json
from jobkit.model.job import Job, Phase, main_container
from jobkit.model.submission import OWN_SECRET, Submission

_SECRET_OF_A_JOB = re.compile(r".+-secrets-[0-9a-f]{12}")


def check_time_left(job: Job, wanted: Job) -> None:
    """Only a Failed job's time is counted anew."""
    used = 0 if job.phase == Phase.FAILED else job.status.get("runSeconds", 0)
    if (limit := wanted.spec.get("timeLimitSeconds")) != job.spec.get("timeLimitSeconds") and limit and limit <= used:
        raise InvalidJob(f"{job.name} has run for {used} s, and its time limit is for all attempts. Give a longer one.")


def prepare(api: Api, submitter: Submitter, cluster: Json, job: Job, changes: Submission, progress: Progress) -> Json:
    """Sends what the changed job needs. Returns the fields of its spec that differ, with None for those that go."""
    wanted = Job(job.resource | {"spec": deepcopy(changes.resource["spec"])})
    attachments.settle_volumes(api, wanted, with_defaults=False)
    if changes.build:
        from jobkit.client import images

        image = images.build_and_push(api, cluster, changes.build, job.name, progress)
        for main in map(main_container, wanted.roles.values()):
            main.setdefault("image", image)
    submitter.supply(wanted, changes)
    spec = wanted.spec
    if changes.code:  # the working folder stays, with what the program has written there
        code = spec.pop("code")
        spec |= {"code": job.spec["code"]} if "code" in job.spec else {}
        spec |= {"mendedCode": code} if code != job.spec.get("mendedCode", job.spec.get("code")) else {}
    return {key: spec.get(key) for key in spec.keys() | job.spec.keys() if spec.get(key) != job.spec.get(key)}


def with_secrets_of_its_own(api: Api, submission: Submission) -> Submission:
    """A job's Secret is removed with that job, so a copy of the job cannot share it."""
    resource = deepcopy(submission.resource)
    secrets: dict[str, str] = {}
    for role in resource["spec"]["roles"]:
        variables = (it.get("valueFrom", {}).get("secretKeyRef", {}) for it in main_container(role).get("env", []))
        for reference in (*variables, *role["template"]["spec"].get("imagePullSecrets", [])):
            if _SECRET_OF_A_JOB.fullmatch(reference.get("name", "")):
                secrets = secrets or _contents(api, reference["name"])
                reference["name"] = OWN_SECRET
    return replace(submission, resource=resource, secrets=secrets)


def _contents(api: Api, name: str) -> dict[str, str]:
    try:
        data = api.call("GET", f"/api/v1/namespaces/{api.namespace}/secrets/{name}")["data"]
    except NotFound as error:
        raise NotFound(f"That job's Secret, {name}, is gone. Submit the job from its file.") from error
    return {key: base64.b64decode(value).decode(errors="surrogateescape") for key, value in data.items()}
