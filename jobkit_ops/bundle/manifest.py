"""manifest.json: what a folder holds, with a checksum for every file."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from jobkit import __version__
from jobkit_ops import FROM_WHEEL
from jobkit_ops.system import OpsError, sha256

FORMAT = 1
MANIFEST = "manifest.json"
# This file remembers which files were already read, so that an unchanged gigabyte is not hashed on every run.
VERIFIED = ".verified.json"
BUILD = "python -m jobkit_ops.bundle build --folder FOLDER" if FROM_WHEEL else "make bundle"
REBUILD = f"Run `{BUILD}` to build it again."


def write(folder: Path, facts: dict[str, Any], known: dict[str, str] | None = None) -> None:
    """Write a folder's manifest. `known` gives checksums that the caller already has."""
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    files = {name: (known or {}).get(name) or sha256(folder / name) for name in names}
    (folder / MANIFEST).write_text(json.dumps({"format": FORMAT, **facts, "files": files}, indent=1))


def read(folder: Path, fix: str = REBUILD) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest: dict[str, Any] = json.loads(path.read_text())
        if manifest["format"] > FORMAT:
            raise OpsError(f"{folder} was built by a newer release. {fix}")
    except FileNotFoundError:
        raise OpsError(f"There is no bundle in {folder}. Run `{BUILD}`.") from None
    except (ValueError, KeyError, TypeError):
        raise OpsError(f"{path} is damaged. {fix}") from None
    return manifest


def check_replaceable(folder: Path) -> None:
    if folder.is_file() or (folder.exists() and any(folder.iterdir()) and not _is_ours(folder)):
        raise OpsError(f"{folder} holds files that are not a bundle. Empty it, or name another folder.")


def _is_ours(folder: Path) -> bool:
    """Other programs call a file manifest.json too. One that is damaged is known by what lies beside it."""
    own = {MANIFEST, VERIFIED, "bin", "images", "packages"}
    return (folder / MANIFEST).exists() and {path.name for path in folder.iterdir()} <= own


def verify(folder: Path, fix: str = REBUILD) -> dict[str, Any]:
    """Return the manifest, or name every file that is missing or damaged."""
    manifest = read(folder, fix)
    earlier = {}
    with suppress(OSError, ValueError):
        earlier = json.loads((folder / VERIFIED).read_text())
    verified, faults = {}, []
    for name, checksum in manifest["files"].items():
        path = folder / name
        if not path.is_file():
            faults.append(f"{path} is missing.")
            continue
        stat = path.stat()
        fingerprint = [checksum, stat.st_ino, stat.st_size, stat.st_ctime_ns]
        if earlier.get(name) == fingerprint or sha256(path) == checksum:
            verified[name] = fingerprint
        else:
            faults.append(f"{path} is damaged: it differs from its recorded checksum.")
    if faults:
        raise OpsError("\n".join([*faults, fix]))
    if verified != earlier:
        with suppress(OSError):  # The bundle may be on read-only media.
            (folder / VERIFIED).write_text(json.dumps(verified))
    return manifest


def obstacle(bundle: dict[str, Any]) -> str:
    """Return why the roles cannot install from a bundle. It holds our programs, and the charts need their own."""
    built_by = bundle["images"]["jobkit"]["tag"]
    if built_by == __version__ and "bin/cni-plugins.tar" in bundle["files"]:
        return ""
    which = "an earlier jobkit" if built_by == __version__ else f"jobkit {built_by}, and this is {__version__}"
    return f"The bundle was built by {which}. {REBUILD} It keeps its options and its Kubernetes."
