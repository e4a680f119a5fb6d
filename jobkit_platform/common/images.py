"""Settles each role's image before the job first starts, so that every attempt runs the same one."""

import asyncio
import base64
import json
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from jobkit.errors import InvalidJob, JobkitError, NotFound, Unavailable
from jobkit.model import REGISTRY_SECRET, Json
from jobkit.model.images import Reference
from jobkit.model.job import Job, main_container
from jobkit.registry import Repository, login_for
from jobkit_platform.common.config import Config

OWN_REGISTRY, OTHER_REGISTRIES = ThreadPoolExecutor(8), ThreadPoolExecutor(64)


class Api(Protocol):
    async def call(self, method: str, path: str) -> Json: ...


def still_valid(job: Job) -> Json:
    """Those of status.images that fit the roles as they are now. A role's image can change only to a pinned one."""
    roles = job.roles

    def fits(settled: Json, main: Json) -> bool:
        digest = main.get("image", "").partition("@")[2]
        return settled["image"].endswith(digest) and bool(main.get("command") or "entrypoint" in settled)

    return {name: it for name, it in job.status.get("images", {}).items() if fits(it, main_container(roles[name]))}


def _unsettled(job: Job, kept: Json | None) -> dict[str, Json]:
    return {name: role for name, role in job.roles.items() if name not in (kept or {})}


class Images:
    def __init__(self, api: Api, config: Config) -> None:
        self._api, self._config = api, config
        # A registry that hangs then holds up only the look-ups of one user at that registry.
        self._turns: defaultdict[tuple[str, str], asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(2))

    def _wanted(self, role: Json) -> str:
        return str(main_container(role).get("image") or self._config.default_image)

    def _needs_registry(self, role: Json) -> bool:
        """Other registries are asked only when they must be: hosts may reach them in ways that we cannot."""
        image = self._wanted(role)
        own_tag = "@" not in image and Reference.parse(image).host == self._config.registry.get("host")
        return own_tag or not main_container(role).get("command")

    def settle_at_once(self, job: Job, kept: Json | None = None) -> Json | None:
        """status.images, if no registry has to be asked. The images in `kept` stay as they are."""
        roles = _unsettled(job, kept)
        if any(self._needs_registry(role) for role in roles.values()):
            return None
        return (kept or {}) | {name: {"image": self._wanted(role)} for name, role in roles.items()}

    async def look_up(self, job: Job, kept: Json | None = None) -> Json:
        return (kept or {}) | {
            name: await self._look_up(job, role) if self._needs_registry(role) else {"image": self._wanted(role)}
            for name, role in _unsettled(job, kept).items()
        }

    async def _look_up(self, job: Job, role: Json) -> Json:
        image, container = self._wanted(role), main_container(role)
        reference = Reference.parse(image)
        login = await self._login(job, role, reference.host)
        try:
            async with self._turns[job.namespace, reference.host]:
                threads = OWN_REGISTRY if reference.host == self._config.registry.get("host") else OTHER_REGISTRIES
                loop = asyncio.get_running_loop()
                digest, settings = await loop.run_in_executor(threads, self._inspect, reference, login)
        except Unavailable as error:
            advice = "" if container.get("command") else " A job with a command of its own needs no look-up."
            raise Unavailable(f"Cannot look up {image}. {error}{advice}") from error
        except (JobkitError, ValueError, LookupError) as error:
            raise NotFound(f"Cannot use {image}. {error} Check its name and tag.") from error
        pinned: Json = {"image": reference.pinned(digest)}
        if not container.get("command"):
            pinned.update(entrypoint=settings.get("Entrypoint") or [], cmd=settings.get("Cmd") or [])
            if not (pinned["entrypoint"] or pinned["cmd"] or container.get("args")):
                raise InvalidJob(f"Role {role['name']} has no command, and neither has its image. Give one.")
        return pinned

    async def _login(self, job: Job, role: Json, host: str) -> tuple[str, str] | None:
        named = [secret["name"] for secret in role["template"]["spec"].get("imagePullSecrets") or []]
        for name in [*named, REGISTRY_SECRET]:
            with suppress(NotFound, KeyError, ValueError):
                secret = await self._api.call("GET", f"/api/v1/namespaces/{job.namespace}/secrets/{name}")
                if login := login_for(json.loads(base64.b64decode(secret["data"][".dockerconfigjson"])), host):
                    return login
        return None

    def _inspect(self, reference: Reference, login: tuple[str, str] | None) -> tuple[str, Json]:
        own = self._config.registry
        if reference.host != own.get("host"):
            return Repository(reference.url, reference.repository, login).inspect(reference.version)
        with tempfile.NamedTemporaryFile("w") as authority:
            print(own["ca"], file=authority, flush=True)
            return Repository(own["url"], reference.repository, login, authority.name).inspect(reference.version)
