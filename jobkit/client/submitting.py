"""Turns a submission into a job in the cluster. The job is created last, and exactly once."""

import uuid
from collections.abc import Collection
from itertools import count

from jobkit.client import old_site
from jobkit.client.attachments import attach_volumes, resolve_image_aliases
from jobkit.client.store import JobStore
from jobkit.errors import Conflict, InvalidJob, NotFound
from jobkit.model import elastic
from jobkit.model.array import split_name
from jobkit.model.elastic import ElasticJob, as_job
from jobkit.model.job import Job, to_name
from jobkit.model.spec import MAX_DISPLAY_NAME_LENGTH, MAX_NAME_LENGTH
from jobkit.model.submission import Submission
from jobkit_transfer.secrets import storing
from jobkit_transfer.sending import Sender

# This annotation tells our own job, made by a request whose reply was lost, from another of that name.
MARK = "jobkit.dev/submission"
NUMBER_LENGTH = 7


class Submitter:
    """Each instance serves one submit, of a job or of a pipeline's steps."""

    def __init__(self, store: JobStore, sender: Sender) -> None:
        self._store, self._api, self._sender, self._mark = store, store.api, sender, uuid.uuid4().hex

    def made(self, job: Job) -> bool:
        return job.metadata.annotations.get(MARK) == self._mark

    def submit(self, submission: Submission, to_come: Collection[str] = ()) -> Job:
        """Submit one job. It may come after the jobs in `to_come` although they do not exist yet."""
        if submission.steps:
            raise InvalidJob("That is a pipeline. Submit it with `pipelines.submit`.")
        submission.check()
        job, cluster = submission.new_job(), self._store.cluster()
        job.metadata.annotations[MARK] = self._mark
        if not isinstance(job, ElasticJob):
            old_site.resolve_names(self._store, job, submission.site_names, cluster.get("siteNames", {}))
            old_site.resolve_predecessors(self._store, job, submission.follows_namesakes)
            self._store.sharing.check_fit(job)
        elif not cluster.get("elasticImage"):
            raise NotFound(elastic.NOT_ENABLED)
        resolve_image_aliases(job, cluster.get("images", {}))
        for name in job.spec.after:
            if whole := split_name(name):
                raise InvalidJob(f"--after takes a whole array. Name {whole[0]}.")
            if name not in to_come and isinstance(self._store.get(name), ElasticJob):
                raise Conflict(f"{name} is an AdaptDLJob, which --after cannot follow. Use `jobkit wait {name}`.")
        attach_volumes(self._api, job, submission.default_volumes)
        trial = job.copy() if submission.build else job
        if isinstance(trial, ElasticJob):  # It is refused without an image, even if its own is still to be built.
            image = trial.default_image(cluster["elasticImage"], cluster.get("elasticGpuImage"))
            trial.roles[elastic.ROLE].main.setdefault("image", image)
        if submission.build or submission.has_uploads or submission.has_supplies:
            self._create(trial, submission.exact_name, dryRun="All")
        files = self._sender.send(job, submission)
        contents = storing.with_files(job, storing.encoded(submission.secrets), files)
        return storing.with_secret(self._api, job, contents, lambda: self._create(job, submission.exact_name))

    def _create(self, job: Job, exact_name: bool, **query: str) -> Job:
        candidate = job
        while not (created := self._create_if_free(candidate, **query)):
            if exact_name:
                kind = "pipeline" if self._store.has_pipeline(job.name) else "job"
                raise Conflict(f"There is already a {kind} {job.name}. Choose another name, or `jobkit rm {job.name}`.")
            stem, taken = to_name(job.name, MAX_NAME_LENGTH - NUMBER_LENGTH), self._store.names_in_use()
            number = next(number for number in count(2) if f"{stem}-{number}" not in taken)
            candidate = job.copy()
            candidate.metadata.name = f"{stem}-{number}"
            if shown := job.spec.display_name:
                candidate.spec.display_name = f"{shown[: MAX_DISPLAY_NAME_LENGTH - NUMBER_LENGTH]}-{number}"
        return created

    def _create_if_free(self, job: Job, **query: str) -> Job | None:
        # The API server would not notice a pipeline, or a job of the other kind, that has this name.
        path = job.collection(self._api.namespace)
        if self._store.find(job.name, except_in=path) or self._store.has_pipeline(job.name):
            return None
        try:
            return as_job(self._api.call_with_retries("POST", path, job.resource, fieldValidation="Strict", **query))
        except Conflict:
            found = self._store.find(job.name)
            return found if found and self.made(found) else None
