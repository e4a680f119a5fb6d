"""Pins each role's image before the job first starts, so that every attempt runs the same image."""

import asyncio
import base64
import json
import tempfile
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from jobkit.errors import InvalidJob, JobkitError, NotFound, Unavailable
from jobkit.model import REGISTRY_SECRET, Json
from jobkit.model.images import Reference
from jobkit.model.job import Job
from jobkit.model.spec import RoleSpec
from jobkit.model.status import PinnedImage
from jobkit.registry import Repository, login_for
from jobkit_platform.common.config import Config
from jobkit_platform.common.kube import AsyncApi

OWN_REGISTRY, OTHER_REGISTRIES = ThreadPoolExecutor(8), ThreadPoolExecutor(64)
# A look-up's answer stands for this long. After a failure, the registry is then asked again.
ANSWER_SECONDS = 10
LOOKING_UP = "LookingUpImage", "Looking up the image in its registry."
Images = dict[str, PinnedImage]


def _still_valid(job: Job) -> Images:
    """Return the pinned images that fit the roles as they are now. A role's image can change only to a pinned one."""
    roles = job.roles

    def fits(pinned: PinnedImage, main: Json) -> bool:
        digest = main.get("image", "").partition("@")[2]
        return pinned.image.endswith(digest) and bool(main.get("command") or pinned.entrypoint is not None)

    return {name: pinned for name, pinned in job.status.images.items() if fits(pinned, roles[name].main)}


def _wanted(job: Job, role: RoleSpec, config: Config) -> str:
    return str(role.main.get("image") or job.default_image(config.default_image, config.default_gpu_image))


def _needs_registry(job: Job, role: RoleSpec, config: Config) -> bool:
    """Other registries are asked only when they must be, because hosts may reach them in ways that we cannot."""
    image = _wanted(job, role, config)
    own_tag = "@" not in image and Reference.parse(image).host == config.registry.get("host")
    return own_tag or not role.main.get("command")


class ImagePinner:
    def __init__(self, api: AsyncApi) -> None:
        self._api = api
        self._lookups: dict[str, asyncio.Task[Images]] = {}
        # A registry that hangs then holds up only the look-ups of one user at that registry.
        self._slots: defaultdict[tuple[str, str], asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(2))

    def pin(self, job: Job, config: Config, requeue: Callable[[], None]) -> Images | None:
        """Return status.images, or raise the look-up's error. While a registry is being asked, return None.

        Registries are asked in the background, so that a slow one holds up no other job.
        """
        images, unknown = _still_valid(job), []
        for role in (role for role in job.spec.roles if role.name not in images):
            if _needs_registry(job, role, config):
                unknown.append(role)
            else:
                images[role.name] = PinnedImage(_wanted(job, role, config))
        if not unknown:
            return images
        if not (lookup := self._lookups.get(job.uid)):
            lookup = self._lookups[job.uid] = asyncio.create_task(self._look_up_all(job, unknown, config))
            lookup.add_done_callback(lambda ended: self._ended(job.uid, ended, requeue))
        return images | lookup.result() if lookup.done() else None

    def forget(self, uid: str) -> None:
        """Drop the answer for a job that may come back with another image."""
        self._lookups.pop(uid, None)

    def _ended(self, uid: str, lookup: asyncio.Task[Images], requeue: Callable[[], None]) -> None:
        def expire() -> None:
            self.forget(uid)
            requeue()

        lookup.exception()  # This marks the error as seen, in case the job is gone.
        requeue()
        asyncio.get_running_loop().call_later(ANSWER_SECONDS, expire)

    async def _look_up_all(self, job: Job, roles: list[RoleSpec], config: Config) -> Images:
        return {role.name: await self._look_up(job, role, config) for role in roles}

    async def _look_up(self, job: Job, role: RoleSpec, config: Config) -> PinnedImage:
        image, has_command = _wanted(job, role, config), bool(role.main.get("command"))
        reference = Reference.parse(image)
        login = await self._login(job, role, reference.host)
        threads = OWN_REGISTRY if reference.host == config.registry.get("host") else OTHER_REGISTRIES
        try:
            async with self._slots[job.namespace, reference.host]:
                loop = asyncio.get_running_loop()
                digest, settings = await loop.run_in_executor(threads, _inspect, reference, login, config.registry)
        except Unavailable as error:
            advice = "" if has_command else " A job with a command of its own needs no look-up."
            raise Unavailable(f"Cannot look up {image}. {error}{advice}") from error
        except (JobkitError, ValueError, LookupError) as error:
            raise NotFound(f"Cannot use {image}. {error} Check its name and tag.") from error
        pinned = PinnedImage(reference.pinned(digest))
        if not has_command:
            pinned.entrypoint, pinned.cmd = _words(settings.get("Entrypoint")), _words(settings.get("Cmd"))
            if not (pinned.entrypoint or pinned.cmd or role.main.get("args")):
                raise InvalidJob(f"Role {role.name} has no command, and neither has its image. Give one.")
        return pinned

    async def _login(self, job: Job, role: RoleSpec, host: str) -> tuple[str, str] | None:
        named = [secret["name"] for secret in role.pod.get("imagePullSecrets") or []]
        for name in [*named, REGISTRY_SECRET]:
            with suppress(NotFound, KeyError, ValueError):
                secret = await self._api.call("GET", f"/api/v1/namespaces/{job.namespace}/secrets/{name}")
                if login := login_for(json.loads(base64.b64decode(secret["data"][".dockerconfigjson"])), host):
                    return login
        return None


def _words(given: object) -> list[str]:
    """An image is the user's own work, and anything but words in the status would make the job unreadable."""
    if given is None or (isinstance(given, list) and all(isinstance(word, str) for word in given)):
        return given or []
    raise InvalidJob("The image's Entrypoint or Cmd is not a list of words. Build it again, or give a command.")


def _inspect(reference: Reference, login: tuple[str, str] | None, own_registry: Json) -> tuple[str, Json]:
    if reference.host != own_registry.get("host"):
        return Repository(reference.url, reference.repository, login).inspect(reference.version)
    with tempfile.NamedTemporaryFile("w") as authority:
        print(own_registry["ca"], file=authority, flush=True)
        return Repository(own_registry["url"], reference.repository, login, authority.name).inspect(reference.version)
