"""Sends all that a submission needs in the cluster: its image, packages, weights, code and secrets."""

import os
import re
import time
from dataclasses import replace
from pathlib import Path

from jobkit.errors import InvalidJob, NotFound
from jobkit.model.elastic import ElasticJob
from jobkit.model.job import Job
from jobkit.model.submission import Submission
from jobkit.progress import briefly
from jobkit_transfer import project
from jobkit_transfer.protocol import JobClient
from jobkit_transfer.secrets import link_to, storing


class Sender:
    """The methods name what they have sent in `job`, which the caller then stores."""

    def __init__(self, client: JobClient) -> None:
        self._client = client
        self._uploaded: dict[str, tuple[str, storing.Contents]] = {}

    def send(self, job: Job, submission: Submission) -> storing.Contents:
        """Return the secret files that the image and the code have links to."""
        files = self._send_image(job, submission)
        if not isinstance(job, ElasticJob):
            self._send_supplies(job, submission)
        return files | self._send_code(job, submission)

    def send_changes(self, job: Job, changes: Submission) -> None:
        """Send what a changed copy of a stored job needs. If its secrets change, it gets a new Secret."""
        self._check_same_project(job, changes.code)
        api, files = self._client.api, self.send(job, changes)
        if files or changes.secrets:
            contents = storing.take_back(api, job) | storing.encoded(changes.secrets)
            storing.store(api, job, storing.with_files(job, contents, files))

    def _check_same_project(self, job: Job, folder: Path | None) -> None:
        """The wrong folder, such as the one above the project, would be uploaded whole and replace all the code."""
        if job.spec.workspace or not (folder and folder.is_dir() and job.spec.code):
            return
        listings = (self._client.volume.read_listing(it)["files"] for it in (job.spec.code, job.spec.mended_code) if it)
        names = {name for files in listings for name, it in files.items() if "sha256" in it and "added" not in it}
        # A lone file may have been renamed, to what the command calls it.
        commands = " ".join(
            word for it in job.spec.roles for word in it.main.get("command", []) + it.main.get("args", [])
        )
        called = re.findall(r"\w[\w./-]*", commands)
        if names and not any(os.path.isfile(folder / name) for name in (*names, *called)):
            raise InvalidJob(
                f"{folder} has none of {job.name}'s files, such as {min(names)}, so nothing was changed. "
                "Give --code the project's own folder."
            )

    def with_copied_secrets(self, submission: Submission) -> Submission:
        """A job's Secret is removed with that job, so a copy of the job needs the values for a Secret of its own."""
        job = submission.new_job()
        contents = storing.take_back(self._client.api, job) | storing.encoded(submission.secrets)
        # `jobkit scrub` keeps no secret files for a job that has ended for good.
        if (checksum := job.spec.mended_code or job.spec.code) and not submission.code:
            kept, listed = storing.files_in(contents), self._client.volume.read_listing(checksum)["files"]
            gone = [name for name, it in listed.items() if it.get("link") == link_to(name) and name not in kept]
            gone += [f"secrets in {name}" for name, it in listed.items() if "was" in it and not kept]
            if gone:
                raise NotFound(f"That job's {briefly(gone)} went in `jobkit scrub`. Name the project's folder too.")
        secrets = {key: value.decode(errors="surrogateescape") for key, value in contents.items()}
        return replace(submission, resource=job.resource, secrets=secrets)

    def _send_image(self, job: Job, submission: Submission) -> storing.Contents:
        if not submission.build:
            return {}
        from jobkit_transfer import images

        client = self._client
        image, files = images.build_and_push(
            client.api, client.cluster(), submission.build, job.name, client.progress, submission.repository
        )
        for role in job.spec.roles:
            role.main.setdefault("image", image)
        return files

    def _send_supplies(self, job: Job, submission: Submission) -> None:
        client = self._client
        if submission.requirements:
            from jobkit_transfer.supplies.packages import send_packages

            job.spec.packages = send_packages(client, job, submission)
        elif submission.settles_packages:
            job.spec.packages = {}
        if submission.models:
            from jobkit_transfer.supplies.weights import send_weights

            job.spec.weights = send_weights(client.volume, client.progress, submission.models, job.spec.weights)

    def _send_code(self, job: Job, submission: Submission) -> storing.Contents:
        if not submission.has_uploads:
            return {}
        # A pipeline's steps mostly share their code, which is then read and reported once.
        key = repr((submission.code, submission.files, submission.archives))
        if key not in self._uploaded:
            snapshot = project.snapshot(submission.code, self._client.progress, submission.files, submission.archives)
            self._uploaded[key] = (self._client.volume.upload_snapshot(snapshot), snapshot.secrets)
        checksum, files = self._uploaded[key]
        job.set_code(checksum)
        if job.spec.workspace:
            job.spec.workspace.version = time.time_ns() // 1000
        return files
