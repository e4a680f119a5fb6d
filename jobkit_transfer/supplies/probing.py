"""Learns what Python an image has by running `probe` in it, as a job. The answer is kept by the image's digest."""

import json
import tempfile
import time
import uuid
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from jobkit.api import Api, patiently
from jobkit.errors import InvalidJob, JobkitError, TimedOut
from jobkit.model import API_VERSION, KIND, REGISTRY_SECRET, Json
from jobkit.model.images import Reference
from jobkit.model.job import Job, literal, main_container
from jobkit.model.status import Phase
from jobkit.model.submission import DOCKER_CONFIG, Submission
from jobkit.model.volume import RUNTIME
from jobkit.progress import Progress
from jobkit_transfer.supplies.python import ImagePython

if TYPE_CHECKING:
    from jobkit.client import Client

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
    def __init__(self, client: "Client", api: Api, progress: Progress, secrets: dict[str, str]) -> None:
        self._client, self._api, self._progress = client, api, progress
        self._logins = {key: value for key, value in secrets.items() if key == DOCKER_CONFIG}
        self._script = Path(__file__).with_name("probe.py").read_text()

    def examine(self, job: Job, role: Json, image: str) -> tuple[str, ImagePython | None]:
        """Return the image, pinned to the digest that was examined, and its Python if it has one."""
        volume = self._client.volume
        if "@" not in image and (digest := self._look_up(Reference.parse(image))):
            image = f"{image}@{digest}"
        # Asking also shows whether the cluster knows of packages, before a job is made.
        if not (known := volume.recall("image", image.partition("@")[2], self._script)):
            with self._progress.step(f"Looking at the Python of {image.partition('@')[0]}"):
                digest, facts = self._run(job, role, image)
            known = {"python": facts}
            if digest:
                image = f"{image.partition('@')[0]}@{digest}"
                volume.remember(known, "image", digest, self._script)
        return image, known["python"] and ImagePython(**known["python"])

    def _look_up(self, reference: Reference) -> str | None:
        """Return a tag's digest, or None if only the hosts can reach its registry."""
        from jobkit.registry import Repository, login_for

        own = self._client.cluster()["registry"]
        with suppress(JobkitError, ValueError, LookupError), tempfile.TemporaryDirectory() as scratch:
            if reference.host == own.get("host"):
                (authority := Path(scratch, "ca.crt")).write_text(own["ca"])
                login = login_for(json.loads(self._api.secret(REGISTRY_SECRET, DOCKER_CONFIG)), reference.host)
                repository = Repository(own["pushUrl"], reference.repository, login, str(authority), own["tokenUrl"])
            else:
                login = login_for(json.loads(self._logins.get(DOCKER_CONFIG, "{}")), reference.host)
                repository = Repository(reference.url, reference.repository, login)
            return repository.manifest(reference.version)[0]
        return None

    def _run(self, job: Job, role: Json, image: str) -> tuple[str, Json | None]:
        client, resource = self._client, self._resource(job, role, image)
        try:
            probe = self._await_end(client.submit(Submission(resource, secrets=self._logins)), image)
            answer = json.loads(client.volume.read(f"{probe.folder}/output/{ANSWER}"))
            return probe.status["images"]["probe"]["image"].partition("@")[2], answer
        finally:
            with suppress(JobkitError):
                client.remove(resource["metadata"]["name"], force=True, purge=True)

    def _await_end(self, probe: Job, image: str) -> Job:
        """`Client.until` would report each phase, as though this were the user's own job."""
        deadline = time.monotonic() + QUEUE_SECONDS
        while not probe.finished:
            if probe.phase == Phase.QUEUED and time.monotonic() > deadline:
                reason = probe.status.get("message", "The scheduler does not answer.")
                raise TimedOut(f"No host can look at {image} just now. {reason} See `jobkit top`.")
            time.sleep(POLL_SECONDS)
            probe = patiently(partial(self._client.get, probe.name))
        if probe.phase != Phase.SUCCEEDED:
            raise InvalidJob(f"Cannot look at the Python of {image}. {probe.status['message']}")
        return probe

    def _resource(self, job: Job, role: Json, image: str) -> Json:
        command = [f"{RUNTIME}/bin/busybox", "sh", "-c", FIND_PYTHON, self._script]
        main = {"name": "main", "image": image, "command": list(map(literal, command))}
        # The image is pulled with the job's own logins, and seen as the job's own account sees it.
        pod, own = role["template"]["spec"], main_container(role)
        main |= {key: own[key] for key in ("securityContext", "imagePullPolicy") if key in own}
        shared = {key: pod[key] for key in ("imagePullSecrets", "securityContext", "tolerations") if key in pod}
        spec = {
            "roles": [{"name": "probe", "template": {"spec": deepcopy({"containers": [main], **shared})}}],
            "virtualCluster": job.spec.get("virtualCluster", "default"),
            # It reserves nothing, so it can go first in line at no cost to any other job.
            "priority": 1000,
            "preempt": False,
            "haltGraceSeconds": 1,
            # These remove it even if this program is killed.
            "timeLimitSeconds": RUN_SECONDS,
            "ttlSecondsAfterFinished": QUEUE_SECONDS,
        }
        metadata = {"name": f"jobkit-probe-{uuid.uuid4().hex[:8]}"}
        return {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}
