"""Builds with the user's Docker, then pushes the image itself: that Docker never has to trust the registry."""

import hashlib
import io
import json
import os
import re
import secrets
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import urllib3

from jobkit.api import Api
from jobkit.errors import JobkitError, Unavailable
from jobkit.model import REGISTRY_SECRET, Json
from jobkit.model.images import Reference
from jobkit.model.submission import DOCKER_CONFIG
from jobkit.progress import Advance, Progress
from jobkit.registry import OCI, Repository, login_for
from jobkit_transfer import build_context

LAYER_TYPES = {b"\x1f\x8b": "tar+gzip", b"\x28\xb5": "tar+zstd"}


class _Member(io.RawIOBase):
    """This is a file in the saved image, with the length that an upload must declare."""

    def __init__(self, saved: tarfile.TarFile, name: str, advance: Advance = lambda _: None) -> None:
        file = saved.extractfile(name)
        assert file
        self._file, self._advance = file, advance
        self.len = file.seek(0, io.SEEK_END)
        file.seek(0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: bytearray) -> int:  # type: ignore[override]
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._advance(len(data))
        return len(data)


class ClusterRepository(Repository):
    """This is a repository in the cluster's own registry, which `registry` describes."""

    def __init__(self, registry: Json, login: tuple[str, str] | None, scratch: Path, name: str) -> None:
        (authority := scratch / "ca.crt").write_text(registry.get("ca", ""))
        super().__init__(registry["pushUrl"], name, login, str(authority), registry["tokenUrl"])

    def tags(self) -> list[str]:
        return self._request("GET", "tags/list").json().get("tags") or []


def registry_login(api: Api, registry: Json) -> tuple[str, str] | None:
    return login_for(json.loads(api.secret(REGISTRY_SECRET, DOCKER_CONFIG)), registry.get("host", ""))


def _docker(progress: Progress, *arguments: str) -> None:
    cause = ""
    # With containerd's image store, an attestation would give the same image a new digest at every build.
    environment = {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1", **os.environ}
    with subprocess.Popen(
        ["docker", *arguments],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as docker:
        for line in docker.stdout or []:
            cause = line.rstrip() or cause
            progress.note(f"  {line.rstrip()}")
    if docker.returncode:
        raise JobkitError(f"`docker {arguments[0]}` failed: {cause}\nMend that, or use --image, which needs no Docker.")


def _inspect(image: str, part: str) -> Any:
    """Return a part of what Docker knows of an image, or None if it has no such image."""
    command = ["docker", "image", "inspect", "--format={{json " + part + "}}", image]
    return json.loads(subprocess.run(command, capture_output=True, text=True).stdout.strip() or "null")


def build_and_push(
    api: Api, cluster: Json, folder: Path, name: str, progress: Progress, to: str | None = None
) -> tuple[str, dict[str, bytes]]:
    """Return the image's reference, pinned by digest, and the secret files that were kept out of it.

    `to` is a repository that the user's Docker can push to.
    """
    registry = cluster["registry"]
    if not shutil.which("docker"):
        raise JobkitError(f"{folder} has a Dockerfile, and docker is not installed. Install it, or name an --image.")
    login = registry_login(api, registry)
    if not login and not to:
        raise JobkitError("This cluster gives you no registry. Push the image yourself, and name it with --image.")
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "image.tar")
        repository = partial(ClusterRepository, registry, login, Path(scratch))
        bases = _bases_in(folder / "Dockerfile", registry["host"]) if login else []
        for base in bases:
            _load(base, repository(Reference.parse(base).repository), archive, progress)
        context = build_context.prepare(folder.resolve(), Path(scratch, "context"), progress)
        with _built(context, name, f"Building {folder / 'Dockerfile'}", progress) as image:
            if to or not login:
                return _push_with_docker(image, str(to), progress), context.secrets
            with progress.step("Exporting the image"):
                _docker(progress, "save", f"--output={archive}", image)
        path, likely_base = f"users/{login[0]}/{name}", Reference.parse([cluster["defaultImage"], *bases][-1])
        with tarfile.open(archive) as saved:
            digest = _push(saved, repository(path), likely_base.repository, progress)
    return f"{registry['host']}/{path}@{digest}", context.secrets


@contextmanager
def _built(context: build_context.Context, name: str, title: str, progress: Progress) -> Iterator[str]:
    """Build an image, and yield a tag that no other build can move.

    With containerd's image store, `--iidfile` may give a digest by which Docker cannot find the image.
    """
    latest = f"jobkit-build/{name}"
    own = f"{latest}:{secrets.token_hex(8)}"
    with progress.step(title):
        _docker(
            progress,
            "build",
            "--platform=linux/amd64",
            f"--tag={own}",
            f"--tag={latest}",
            *context.flags,
            str(context.folder),
        )
    try:
        yield own
    finally:
        # The other tag keeps the image, which is the cache of Docker's older builder.
        subprocess.run(["docker", "image", "rm", "--no-prune", own], capture_output=True)


def _bases_in(dockerfile: Path, host: str) -> list[str]:
    """Return the tagged images of the cluster's registry that the Dockerfile starts from."""
    line = rf"(?im)^\s*FROM\s+(?:--\S+\s+)*({re.escape(host)}/[\w./-]+(?::[\w.-]+)?)(?!\S)"
    return re.findall(line, dockerfile.read_text(errors="replace"))


def _load(image: str, repository: Repository, archive: Path, progress: Progress) -> None:
    """Docker may neither resolve the registry's name nor trust it, so it is handed the image."""
    manifest = repository.manifest(Reference.parse(image).version)[1]
    parts = [manifest["config"], *manifest["layers"]]
    if _inspect(image, ".RootFS.Layers") == repository.blob(parts[0]["digest"]).json()["rootfs"]["diff_ids"]:
        return
    names = [part["digest"].removeprefix("sha256:") for part in parts]
    tag = image if ":" in image.rpartition("/")[2] else f"{image}:latest"
    index = json.dumps([{"Config": names[0], "RepoTags": [tag], "Layers": names[1:]}]).encode()
    with progress.step(f"Fetching {image}", sum(part["size"] for part in parts)) as advance:
        with tarfile.open(archive, "w", copybufsize=1 << 20) as saved:  # type: ignore[call-overload]
            for name, part in zip(names, parts, strict=True):
                _add(saved, name, part["size"], repository.blob(part["digest"]).raw)
                advance(part["size"])
            _add(saved, "manifest.json", len(index), io.BytesIO(index))
        _docker(progress, "load", "--quiet", f"--input={archive}")


def _add(saved: tarfile.TarFile, name: str, size: int, content: Any) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = size
    try:
        saved.addfile(entry, content)
    except urllib3.exceptions.HTTPError as error:
        raise Unavailable("The registry's answer broke off. Try again.") from error


def _push_with_docker(image: str, repository: str, progress: Progress) -> str:
    wanted = Reference.parse(repository)
    tagged = f"{wanted.host}/{wanted.repository}:{_inspect(image, '.Id').removeprefix('sha256:')[:12]}"
    with progress.step(f"Pushing {tagged}"):
        _docker(progress, "tag", image, tagged)
        _docker(progress, "push", tagged)
    pushed = map(Reference.parse, _inspect(tagged, ".RepoDigests"))
    return next(it.pinned(it.version) for it in pushed if (it.host, it.repository) == (wanted.host, wanted.repository))


def _describe(saved: tarfile.TarFile, name: str, kind: str) -> Json:
    if kind == "layer":
        kind = f"layer.v1.{LAYER_TYPES.get(_Member(saved, name).read(2), 'tar')}"
    member = _Member(saved, name)
    # Docker 25 and later name each file by its checksum.
    checksum = (
        Path(name).name if name.startswith("blobs/sha256/") else hashlib.file_digest(member, "sha256").hexdigest()
    )
    return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{checksum}", "size": member.len}


def _push(saved: tarfile.TarFile, repository: Repository, base_repository: str, progress: Progress) -> str:
    contents = json.load(_Member(saved, "manifest.json"))[0]
    config = _describe(saved, contents["Config"], "config.v1+json")
    layers = [_describe(saved, name, "layer") for name in contents["Layers"]]
    with progress.step("Pushing the image", sum(part["size"] for part in [config, *layers])) as advance:
        for name, part in zip([contents["Config"], *contents["Layers"]], [config, *layers], strict=True):
            if not repository.push_blob(part["digest"], partial(_Member, saved, name, advance), base_repository):
                advance(part["size"])
        manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": config, "layers": layers}
        return repository.push_manifest(config["digest"].removeprefix("sha256:")[:12], manifest)
