"""Gives a job its own copy of one of its project's large files, just before Python writes to that file.

Until then the file is a link to a copy that all the user's jobs share, and that none can change.
"""

from __future__ import annotations

import functools
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from . import nfs

# The supervisor puts the folder of the shared copies in this variable.
VARIABLE = "JOBKIT_SHARED_FILES"
CHANGING_EVENTS = frozenset(("open", "os.truncate", "os.chmod", "os.utime", "sqlite3.connect"))
# These libraries open files outside Python. Each has its function, and the place and name of the path's argument.
WRITERS = {
    "torch.serialization": ("_open_zipfile_writer", 0, "name_or_buffer"),
    "safetensors.torch": ("save_file", 1, "filename"),
    "safetensors.numpy": ("save_file", 1, "filename"),
}


def make_own(name: object, keep_contents: bool = True) -> None:
    if not isinstance(name, (str, bytes, os.PathLike)):
        return
    path = Path(os.fsdecode(name))
    # The project's own links may lead to ours.
    for _ in range(8):
        if not os.path.islink(path):
            return
        shared = os.readlink(path)
        if shared.startswith(os.environ.get(VARIABLE, "\0") + "/"):
            _replace(path, shared, keep_contents)
            return
        path = path.parent / shared


def _replace(path: Path, shared: str, keep_contents: bool) -> None:
    # Several ranks may be about to write, and the second must not undo what the first has written.
    with nfs.locked(Path(os.environ["JOBKIT_CHECKPOINT_DIR"]).with_name(".shared-files.lock")):
        nfs.refresh(path)
        if path.is_symlink():
            scratch = path.with_name(".partial-" + os.urandom(8).hex())
            try:
                shutil.copyfile(shared, scratch) if keep_contents else scratch.touch()
                scratch.replace(path)
            except BaseException:
                if scratch.exists():
                    scratch.unlink()
                raise


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in CHANGING_EVENTS:
        flags = arguments[2] if event == "open" else os.O_RDWR
        if flags & (os.O_WRONLY | os.O_RDWR):
            make_own(arguments[0], keep_contents=not flags & os.O_TRUNC)


def watch() -> None:
    if hasattr(sys, "addaudithook"):  # Python 3.7 has none.
        sys.addaudithook(_audit)


def hook(module: Any) -> None:
    function, place, keyword = WRITERS[module.__name__]
    write = getattr(module, function)

    @functools.wraps(write)
    def write_own(*arguments: Any, **keywords: Any) -> Any:
        make_own(arguments[place] if len(arguments) > place else keywords.get(keyword), keep_contents=False)
        return write(*arguments, **keywords)

    setattr(module, function, write_own)
