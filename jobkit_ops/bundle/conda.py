"""Pinned packages from conda-forge."""

import asyncio
import shutil
import tempfile
from pathlib import Path

import rattler
from rattler.package_streaming import download_to_path, extract
from tenacity import AsyncRetrying, stop_after_attempt

from jobkit_ops.bundle import mirrors
from jobkit_ops.bundle.pins import cache_dir, locked_files
from jobkit_ops.system import OpsError, sha256, staged

CHANNEL = rattler.Channel("conda-forge")
OLDEST_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
PARALLEL_DOWNLOADS = 6
DOWNLOAD_TRIES = 3


def resolve(specs: list[str]) -> dict[str, str]:
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(at), rattler.BuildString("0"))
        for name, at in OLDEST_SYSTEM.items()
    ]
    records = asyncio.run(rattler.solve([CHANNEL], specs, platforms=["linux-64", "noarch"], virtual_packages=system))
    return dict(sorted((f"{r.subdir}/{r.file_name}", (r.sha256 or b"").hex()) for r in records))


def fetch(files: dict[str, str]) -> list[Path]:
    """Download what the cache lacks, and check every file against its pinned checksum."""

    async def fetch_all() -> list[Path]:
        client, slots = rattler.Client(), asyncio.Semaphore(PARALLEL_DOWNLOADS)

        async def fetch_one(name: str, checksum: str) -> Path:
            path = cache_dir() / "conda" / name
            if not path.exists():
                async with slots:
                    await _download(client, name, path)
            if sha256(path) != checksum:
                raise OpsError(f"{path} is damaged: it differs from its pinned checksum. Delete it and retry.")
            return path

        return await asyncio.gather(*(fetch_one(*item) for item in files.items()))

    return asyncio.run(fetch_all())


async def _download(client: rattler.Client, name: str, path: Path) -> None:
    channel = mirrors.url_of("conda-forge", CHANNEL.base_url.rstrip("/"))
    try:
        async for attempt in AsyncRetrying(stop=stop_after_attempt(DOWNLOAD_TRIES), reraise=True):
            with attempt, staged(path) as scratch:
                await download_to_path(client, f"{channel}/{name}", scratch)
    except Exception as error:  # rattler's exceptions share no base class.
        raise OpsError(f"Could not download {name} from conda-forge: {error}. Check the network and retry.") from None


def install(environment: str, prefix: Path, runs_at: str) -> None:
    """Install a locked environment into `prefix`, set up to run from `runs_at`."""
    archives = fetch(locked_files("conda", environment))

    async def link(unpacked: Path) -> None:
        records = [await rattler.RepoDataRecord.from_package_archive(archive) for archive in archives]
        await rattler.install(records, prefix, unpacked, show_progress=False, alternative_target_prefix=runs_at)

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_dir(), prefix=".partial-") as unpacked:
        asyncio.run(link(Path(unpacked)))


def unpack_programs(environment: str, folder: Path) -> None:
    for archive in fetch(locked_files("conda", environment)):
        if archive.suffix == ".conda":
            extract(archive, folder)
        else:
            shutil.unpack_archive(archive, folder)
