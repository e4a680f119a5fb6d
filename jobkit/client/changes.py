"""Turns a changed copy of a stored job into what the cluster needs: a patch of the job, or its secrets anew."""

from copy import deepcopy
from dataclasses import replace

from jobkit.api import Api
from jobkit.client import attachments
from jobkit.client.submitting import Submitter
from jobkit.errors import InvalidJob, NotFound
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.status import Phase
from jobkit.model.submission import Submission
from jobkit.progress import briefly
from jobkit_transfer.secrets import link_to, storing
from jobkit_transfer.volume import Volume


def check_time_left(job: Job, wanted: Job) -> None:
    """Only a Failed job's time is counted anew."""
    used = 0 if job.phase == Phase.FAILED else job.status.get("runSeconds", 0)
    if (limit := wanted.spec.get("timeLimitSeconds")) != job.spec.get("timeLimitSeconds") and limit and limit <= used:
        raise InvalidJob(f"{job.name} has run for {used} s, and its time limit is for all attempts. Give a longer one.")


def prepare(api: Api, submitter: Submitter, cluster: Json, job: Job, changes: Submission) -> Json:
    """Sends what the changed job needs. Returns the fields of its spec that differ, with None for those that go."""
    wanted = Job(job.resource | {"spec": deepcopy(changes.resource["spec"])})
    attachments.settle_volumes(api, wanted, with_defaults=False)
    files = submitter.build(wanted, changes, cluster) | submitter.supply(wanted, changes)
    if files or changes.secrets:
        contents = storing.take_back(api, wanted.resource) | storing.encoded(changes.secrets)
        storing.store(api, wanted, storing.with_files(wanted.resource, contents, files))
    spec = wanted.spec
    if "code" in spec and "code" not in job.spec:  # a stored job's first code cannot change, not even from none
        spec["mendedCode"] = spec.pop("code")
    return {key: spec.get(key) for key in spec.keys() | job.spec.keys() if spec.get(key) != job.spec.get(key)}


def with_secrets_of_its_own(api: Api, submission: Submission) -> Submission:
    """A job's Secret is removed with that job, so a copy of the job cannot share it."""
    resource = deepcopy(submission.resource)
    secrets = {key: value.decode(errors="surrogateescape") for key, value in storing.take_back(api, resource).items()}
    return replace(submission, resource=resource, secrets=secrets | submission.secrets)


def check_secret_files(volume: Volume, copy: Submission) -> None:
    """`jobkit scrub` keeps no secret files for a job that has ended for good."""
    spec = copy.resource["spec"]
    if (checksum := spec.get("mendedCode") or spec.get("code")) and not copy.code:
        kept = storing.files_in(storing.encoded(copy.secrets))
        listed = volume.read_listing(checksum)["files"]
        gone = [name for name, it in listed.items() if it.get("link") == link_to(name) and name not in kept]
        gone += [f"secrets in {name}" for name, it in listed.items() if "was" in it and not kept]
        if gone:
            raise NotFound(f"That job's {briefly(gone)} went in `jobkit scrub`. Name the project's folder too.")
