"""Learns what Python an image has by running `probe` in it, as a job. The answer is kept by the image's digest."""

import json
import tempfile
import time
import uuid
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path

from jobkit.api import retry_through_outage
from jobkit.errors import InvalidJob, JobkitError, TimedOut
from jobkit.model import API_VERSION, KIND, Json
from jobkit.model.images import Reference
from jobkit.model.job import Job, literal
from jobkit.model.spec import JobSpec, RoleSpec
from jobkit.model.status import Phase
from jobkit.model.submission import DOCKER_CONFIG, Submission
from jobkit.model.volume import OUTPUT, RUNTIME
from jobkit_transfer.protocol import JobClient
from jobkit_transfer.supplies.python import ImagePython

ANSWER = "python.json"
POLL_SECONDS, QUEUE_SECONDS, RUN_SECONDS = 0.25, 120, 3600
# An image with no usable Python answers null.
FIND_PYTHON = f"""
answer=$JOBKIT_OUTPUT_DIR/{ANSWER}
for python in python python3; do
  "$python" -c 'import importlib.metadata' 2>/dev/null && exec "$python" -c "$0" "$answer"
done
echo null > "$answer"
"""


class Prober:
    def __init__(self, client: JobClient, secrets: dict[str, str]) -> None:
        self._client = client
        self._logins = {key: value for key, value in secrets.items() if key == DOCKER_CONFIG}
        self._script = Path(__file__).with_name("probe.py").read_text()

    def examine(self, job: Job, role: RoleSpec, image: str) -> tuple[str, ImagePython | None]:
        """Return the image, pinned to the digest that was examined, and its Python if it has one."""
        volume, image = self._client.volume, self.pinned(image)
        # Asking also shows whether the cluster knows of packages, before a job is made.
        if not (known := volume.recall("image", image.partition("@")[2], self._script)):
            with self._client.progress.step(f"Looking at the Python of {image.partition('@')[0]}"):
                digest, facts = self._run(job, role, image)
            known = {"python": facts}
            if digest:
                image = f"{image.partition('@')[0]}@{digest}"
                volume.remember(known, "image", digest, self._script)
        return image, known["python"] and ImagePython(**known["python"])

    def pinned(self, image: str) -> str:
        """Return the image with its digest, if that can be learnt from here."""
        digest = None if "@" in image else self._look_up(Reference.parse(image))
        return f"{image}@{digest}" if digest else image

    def _look_up(self, reference: Reference) -> str | None:
        """Return a tag's digest, or None if only the hosts can reach its registry."""
        from jobkit.registry import Repository, login_for
        from jobkit_transfer.images import ClusterRepository, registry_login

        own = self._client.cluster()["registry"]
        with suppress(JobkitError, ValueError, LookupError), tempfile.TemporaryDirectory() as scratch:
            if reference.host == own.get("host"):
                login = registry_login(self._client.api, own)
                repository: Repository = ClusterRepository(own, login, Path(scratch), reference.repository)
            else:
                login = login_for(json.loads(self._logins.get(DOCKER_CONFIG, "{}")), reference.host)
                repository = Repository(reference.url, reference.repository, login)
            return repository.manifest(reference.version)[0]
        return None

    def _run(self, job: Job, role: RoleSpec, image: str) -> tuple[str, Json | None]:
        client, name = self._client, f"jobkit-probe-{uuid.uuid4().hex[:8]}"
        spec = self._spec(job, role, image).to_json()
        resource = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec}
        try:
            probe = self._await_end(client.submit(Submission(resource, secrets=self._logins)), image)
            answer = json.loads(client.volume.read(f"{probe.folder}/{OUTPUT}/{ANSWER}"))
            return probe.status.images["probe"].image.partition("@")[2], answer
        finally:
            with suppress(JobkitError):
                client.remove(name, force=True, purge=True)

    def _await_end(self, probe: Job, image: str) -> Job:
        """`Client.until` would report each phase, as though this were the user's own job."""
        deadline = time.monotonic() + QUEUE_SECONDS
        while not probe.finished:
            if probe.phase == Phase.QUEUED and time.monotonic() > deadline:
                reason = probe.status.message or "The scheduler does not answer."
                raise TimedOut(f"No host can look at {image} just now. {reason} See `jobkit top`.")
            time.sleep(POLL_SECONDS)
            probe = retry_through_outage(partial(self._client.get, probe.name))
        if probe.phase != Phase.SUCCEEDED:
            raise InvalidJob(f"Cannot look at the Python of {image}. {probe.status.message}")
        return probe

    def _spec(self, job: Job, role: RoleSpec, image: str) -> JobSpec:
        command = [f"{RUNTIME}/bin/busybox", "sh", "-c", FIND_PYTHON, self._script]
        main = {"name": "main", "image": image, "command": list(map(literal, command))}
        # The image is pulled with the job's own logins, and seen as the job's own account sees it.
        pod, own = role.pod, role.main
        main |= {key: own[key] for key in ("securityContext", "imagePullPolicy") if key in own}
        shared = {key: pod[key] for key in ("imagePullSecrets", "securityContext", "tolerations") if key in pod}
        return JobSpec(
            roles=[RoleSpec("probe", {"spec": deepcopy({"containers": [main], **shared})})],
            virtual_cluster=job.spec.virtual_cluster,
            # The probe reserves nothing, so it can go first in line at no cost to any other job.
            priority=1000,
            preempt=False,
            halt_grace_seconds=1,
            # These remove the probe even if this program is killed.
            time_limit_seconds=RUN_SECONDS,
            ttl_seconds_after_finished=QUEUE_SECONDS,
        )
