"""From a submission to a job in the cluster. The job is created last, and exactly once."""

import uuid
from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from itertools import count
from typing import TYPE_CHECKING

from jobkit.api import Api
from jobkit.client import attachments
from jobkit.errors import Conflict, InvalidJob, NotFound
from jobkit.model import PIPELINE_LABEL, Json, elastic, jobs_path
from jobkit.model.elastic import ElasticJob, as_job
from jobkit.model.job import Job, main_container, to_name
from jobkit.model.spec import MAX_NAME_LENGTH
from jobkit.model.submission import Submission
from jobkit.progress import Progress
from jobkit_transfer import project
from jobkit_transfer.secrets import storing

if TYPE_CHECKING:
    from jobkit.client import Client

# Tells our own job, made by a request whose reply was lost, from another of that name.
MARK = "jobkit.dev/submission"


def names_in_use(jobs: list[Job]) -> set[str]:
    return {name for job in jobs for name in (job.name, job.labels.get(PIPELINE_LABEL)) if name}


def _with_an_image(job: Job, cluster: Json) -> Json:
    """An AdaptDLJob is refused without one, and its own is still to be built."""
    trial = as_job(deepcopy(job.resource))
    if isinstance(trial, ElasticJob):
        main_container(trial.roles[elastic.ROLE]).setdefault("image", cluster["elasticImage"])
    return trial.resource


class Submitter:
    """For one submit, of a job or of a pipeline's steps."""

    def __init__(self, client: "Client", api: Api, progress: Progress) -> None:
        self._client, self._api, self._progress = client, api, progress
        self._mark = {MARK: uuid.uuid4().hex}
        self._uploaded: dict[str, tuple[str, storing.Contents]] = {}

    def made(self, job: Job) -> bool:
        return bool(job.resource["metadata"].get("annotations", {}).get(MARK) == self._mark[MARK])

    def submit(self, submission: Submission, to_come: Collection[str] = ()) -> Job:
        """It may come after the jobs in `to_come` although they do not exist yet."""
        if submission.steps:
            raise InvalidJob("That is a pipeline. Submit it with `pipelines.submit`.")
        submission.check()
        job, cluster = as_job(deepcopy(submission.resource)), self._client.cluster()
        job.resource["metadata"]["annotations"] = (job.resource["metadata"].get("annotations") or {}) | self._mark
        if not isinstance(job, ElasticJob):
            self._client.sharing.check_fit(job)
        elif not cluster.get("elasticImage"):
            raise NotFound(elastic.NOT_ENABLED)
        elif not submission.build:
            main_container(job.roles[elastic.ROLE]).setdefault("image", cluster["elasticImage"])
        attachments.settle_images(job, cluster.get("images", {}))
        for name in job.spec.get("after", []):
            if name not in to_come and isinstance(self._client.get(name), ElasticJob):
                raise Conflict(f"{name} is an AdaptDLJob, which --after cannot follow. Use `jobkit wait {name}`.")
        attachments.settle_volumes(self._api, job, submission.default_volumes)
        if submission.build or submission.has_uploads or submission.has_supplies:
            self._create(_with_an_image(job, cluster), submission.exact_name, dryRun="All")
        files = self.build(job, submission, cluster) | self.supply(job, submission)
        contents = storing.with_files(job.resource, storing.encoded(submission.secrets), files)
        return storing.with_secret(self._api, job, contents, lambda: self._create(job.resource, submission.exact_name))

    def build(self, job: Job, submission: Submission, cluster: Json) -> storing.Contents:
        """Give the submission's image to the roles that have none. Returns the secret files that it has links to."""
        if not submission.build:
            return {}
        from jobkit_transfer import images

        image, files = images.build_and_push(
            self._api, cluster, submission.build, job.name, self._progress, submission.repository
        )
        for main in map(main_container, job.roles.values()):
            main.setdefault("image", image)
        return files

    def supply(self, job: Job, submission: Submission) -> storing.Contents:
        """Upload the submission's packages, weights and code, and name them in `job`, which is only in memory.

        Returns the secret files that the code has links to.
        """
        volume, spec, packages = self._client.volume, job.resource["spec"], None
        if submission.requirements and not isinstance(job, ElasticJob):
            from jobkit_transfer.supplies.packages import send_packages

            packages = send_packages(self._client, self._api, self._progress, job, submission)
        if packages:
            spec["packages"] = packages
        elif submission.requirements or submission.settles_packages:
            spec.pop("packages", None)
        if submission.models and not isinstance(job, ElasticJob):
            from jobkit_transfer.supplies.weights import send_weights

            spec["weights"] = send_weights(volume, self._progress, submission.models, spec.get("weights"))
        if not submission.has_uploads:
            return {}
        # A pipeline's steps mostly share their code, which is then read and reported once.
        key = repr((submission.code, submission.files, submission.archives))
        if key not in self._uploaded:
            snapshot = project.snapshot(submission.code, self._progress, submission.files, submission.archives)
            self._uploaded[key] = (volume.upload_snapshot(snapshot), snapshot.secrets)
        checksum, files = self._uploaded[key]
        job.set_code(checksum)
        return files

    def _create(self, resource: Json, exact_name: bool, **query: str) -> Job:
        wanted = resource["metadata"]["name"]
        if job := self._create_if_free(resource, **query):
            return job
        if exact_name:
            kind = "pipeline" if self._client.pipelines.exists(wanted) else "job"
            raise Conflict(f"There is already a {kind} {wanted}. Choose another name, or `jobkit rm {wanted}`.")
        while not job:
            taken = names_in_use(self._client.jobs())
            numbered = (f"{to_name(wanted, MAX_NAME_LENGTH - 7)}-{number}" for number in count(2))
            metadata = {**resource["metadata"], "name": next(name for name in numbered if name not in taken)}
            spec = dict(resource["spec"])
            if "displayName" in spec:
                spec["displayName"] = f"{spec['displayName'][:248]}-{metadata['name'].rpartition('-')[2]}"
            job = self._create_if_free({**resource, "metadata": metadata, "spec": spec}, **query)
        return job

    def _create_if_free(self, resource: Json, **query: str) -> Job | None:
        name, namespace = resource["metadata"]["name"], self._api.namespace
        collection = as_job(resource).collection(namespace)
        (other_kind,) = {jobs_path(namespace), elastic.jobs_path(namespace)} - {collection}
        if self._read(f"{other_kind}/{name}") or self._client.pipelines.exists(name):
            return None
        try:
            return as_job(self._api.insist("POST", collection, resource, fieldValidation="Strict", **query))
        except Conflict:
            found = self._read(f"{collection}/{name}")
            return found if found and self.made(found) else None

    def _read(self, path: str) -> Job | None:
        with suppress(NotFound):
            return as_job(self._api.call("GET", path))
        return None
