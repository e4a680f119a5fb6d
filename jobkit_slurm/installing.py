"""Writes the commands into a folder, as small scripts."""

import shlex
import shutil
import sys
from pathlib import Path

from jobkit.errors import Conflict

NAMES = ("sbatch", "squeue", "scancel", "sacct", "srun")
MARK = "-m jobkit_slurm"


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK.encode() in file.read(4096)


def install(folder: Path, beside_slurm: bool = False) -> None:
    """Nothing is written unless all of the commands can be."""
    for name in NAMES:
        if (folder / name).exists() and not _is_ours(folder / name):
            raise Conflict(f"{folder / name} is another program. Choose another folder.")
        if not beside_slurm and (real := shutil.which(name)) and not _is_ours(Path(real)):
            raise Conflict(f"This machine has Slurm's own {real}. Name a folder that is not on your PATH.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        # With -P, a user's own module cannot take the place of one of ours.
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P {MARK} {name} "$@"\n')
        (folder / name).chmod(0o755)


def uninstall(folder: Path) -> None:
    for path in (folder / name for name in NAMES):
        if path.exists() and _is_ours(path):
            path.unlink()
