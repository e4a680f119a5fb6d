"""Keeps a private image that a host has pulled from the users who could not pull it themselves.

A host starts an image that it has without asking anyone. So a pod makes it ask the registry, with the user's own
logins, until one of that user's pods has got the image. From then on the user needs the registry no more than before.
"""

from collections import Counter
from collections.abc import Hashable

from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.status import PinnedImage
from jobkit_platform.common.config import Config


def _containers(spec: Json) -> list[Json]:
    return [*(spec.get("initContainers") or []), *spec["containers"]]


def _is_open(image: str, namespace: str, config: Config) -> bool:
    """Return whether the user may run this image whatever any registry says."""
    prefixes = list(config.registry.get("publicImages", []))
    if host := config.registry.get("host"):
        prefixes += [f"{host}/platform/", f"{host}/users/{namespace.removeprefix('user-')}/"]
    return image in (config.default_image, config.default_gpu_image) or image.startswith(tuple(prefixes))


def pulled_by(job: Job, role: str, pinned: PinnedImage, pod: Json, config: Config) -> set[str]:
    """Return the names of the images that the pod's host has let it have, as written and as pinned."""
    status = pod.get("status", {})
    reports = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    started = {report["name"] for report in reports if report.get("imageID")}
    if not started:
        return set()
    spec = job.roles[role].pod
    images = {container.get("image") for container in _containers(spec) if container["name"] in started}
    if spec["containers"][0]["name"] in started:
        images.add(pinned.image)
    return {image for image in images if image and not _is_open(image, job.namespace, config)}


class PulledImages:
    """What each user's jobs have pulled. It goes with those jobs, so a later user of the same name inherits nothing."""

    def __init__(self) -> None:
        self._by_job: dict[Hashable, tuple[str, list[str]]] = {}
        self._jobs: Counter[tuple[str, str]] = Counter()

    def record(self, job: Hashable, namespace: str, images: list[str]) -> None:
        self.forget(job)
        if images:
            self._by_job[job] = namespace, images
            self._jobs.update((namespace, image) for image in images)

    def forget(self, job: Hashable) -> None:
        namespace, images = self._by_job.pop(job, ("", []))
        self._jobs.subtract((namespace, image) for image in images)

    def require_pulls(self, spec: Json, namespace: str, config: Config) -> None:
        for container in _containers(spec):
            image = container.get("image", "")
            if not self._jobs[namespace, image] and not _is_open(image, namespace, config):
                container["imagePullPolicy"] = "Always"
