"""Lays mended code over a job's working folder, and keeps what the program has written there."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.storage import replacing

from . import code

# This file, in the job's folder, lists the code that the working folder now has.
RECORD = ".mended.json"


def _files(volume: Path, checksum: str | None) -> dict[str, Any]:
    return code.read_listing(volume, checksum)["files"] if checksum else {}


def _keep(record: Path, checksum: str | None, files: dict[str, Any]) -> None:
    with replacing(record) as scratch:
        scratch.write_text(json.dumps({"checksum": checksum, "files": files}))
        nfs.flush(scratch)


def mend(volume: Path, first: str | None, mended: str, target: Path, **sharing: bool) -> None:
    """Replace the files that differ between two uploads. `first` is the upload that `target` was made from."""
    record = target.with_name(RECORD)
    with nfs.locked(record.with_suffix(".lock")):
        known = json.loads(record.read_text()) if nfs.exists(record) else {}
        if known.get("checksum") == mended:
            for folder in {(target / name).parent for name in known["files"]}:
                nfs.refresh(folder)  # This host may remember as missing a file that another has added.
            return
        old, new = known["files"] if known else _files(volume, first), _files(volume, mended)
        changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        # Mended code is only a folder, so the archives and the files that were added to the first one stay.
        changed -= {name for name in old.keys() - new.keys() if "archive" in old[name] or "added" in old[name]}
        # If this task dies part of the way, the next one must not trust what these files hold.
        _keep(record, None, old | dict.fromkeys(changed, "unknown"))
        fresh = target.with_name(".mending")
        shutil.rmtree(fresh, ignore_errors=True)
        code.unpack_once(volume, mended, fresh, lambda _: None, left_out=new.keys() - changed, **sharing)
        nfs.make_folders(target)
        for name in changed:
            _set_aside_if_edited(target / name, old.get(name), new.get(name))
        for name in changed - new.keys():
            if (target / name).is_symlink() or (target / name).is_file():
                (target / name).unlink()
        # The files of an uploaded archive are not listed, so all of them count as changed.
        _move(fresh, target, {fresh / name for name in new.keys() - changed})
        shutil.rmtree(fresh)
        _keep(record, mended, new)


def _set_aside(path: Path) -> None:
    path.rename(path.with_name(f"{path.name}.before-mending-{os.urandom(2).hex()}"))


def _set_aside_if_edited(path: Path, *entries: Any) -> None:
    """A file that is in neither upload was written on the cluster, as with an editor, and exists nowhere else."""
    if path.is_file() and not path.is_symlink() and "unknown" not in entries:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if all(checksum != (entry or {}).get("sha256") for entry in entries):
            _set_aside(path)


def _move(source: Path, target: Path, unchanged: set[Path]) -> None:
    nfs.refresh(target)
    for path in source.iterdir():
        place = target / path.name
        is_folder, onto_folder = (it.is_dir() and not it.is_symlink() for it in (path, place))
        # The program may have put a link to its checkpoints where both uploads have a folder.
        onto_folder |= is_folder and path in unchanged and place.is_dir()
        if is_folder and onto_folder:
            _move(path, place, unchanged)
        elif path not in unchanged or is_folder:
            if is_folder != onto_folder and os.path.lexists(place):
                _set_aside(place)
            path.replace(place)
