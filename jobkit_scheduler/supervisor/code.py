"""Turns uploaded code, which is stored by content, into a job's own working folder."""

import fcntl
import json
import shutil
from pathlib import Path


def blob_path(volume: Path, checksum: str) -> Path:
    return volume / ".jobkit" / "blobs" / checksum[:2] / checksum


def unpack_once(volume: Path, listing_checksum: str, target: Path) -> None:
    """The first task to arrive copies the files. Later tasks and attempts find them as they were left."""
    with target.with_name(".code.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target in target.parent.iterdir():
            return
        scratch = target.with_name(".code.partial")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        listing = json.loads(blob_path(volume, listing_checksum).read_text())
        for name, entry in listing["files"].items():
            path = scratch / name
            if not path.resolve().is_relative_to(scratch.resolve()):
                raise OSError(f"{name} lies outside the code folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            if "link" in entry:
                path.symlink_to(entry["link"])
            elif "sha256" in entry:
                shutil.copyfile(blob_path(volume, entry["sha256"]), path)
                path.chmod(0o777 if entry.get("executable") else 0o666)
            else:
                path.mkdir(exist_ok=True)
        scratch.rename(target)
