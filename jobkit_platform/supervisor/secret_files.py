"""Lays out the project's secret files in the task's memory. The working folder has only links to them."""

import os
from pathlib import Path

# The client mounts the job's Secret and an empty folder in memory at these, and sets the variable.
PACKED, FOLDER = Path("/run/jobkit-packed-secrets/files.zip"), Path("/run/jobkit-secrets")
MASKED = "JOBKIT_MASKED"


def lay_out(packed: Path = PACKED, folder: Path = FOLDER) -> None:
    """Copy the files out of the Secret, whose mount would not let a program change a file or its mode."""
    if not packed.exists():
        return
    from . import archives  # It is slow to import, and most jobs have no such files.

    archives.extract(packed, folder)
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if b"PRIVATE KEY" in path.read_bytes():  # ssh refuses a key that others can read.
                path.chmod(0o700)
