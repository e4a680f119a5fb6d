"""The files that --output and --error name."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from jobkit_platform.common.portable import nfs
from jobkit_platform.supervisor.log import Mask

# This names a pipe to the job's log, which also gets what a step sends to a file.
LOG_VARIABLE = "JOBKIT_SLURM_LOG"
# Slurm gives this as the index of a job that is no array.
NO_INDEX = "4294967294"


def file_name(pattern: str, variables: dict[str, str]) -> Path:
    if "\\" in pattern:
        return Path(pattern.replace("\\", ""))
    job, step = variables.get("SLURM_JOB_ID", ""), variables.get("SLURM_STEP_ID")
    values = {
        "%": "%",
        "A": variables.get("SLURM_ARRAY_JOB_ID", job),
        "a": variables.get("SLURM_ARRAY_TASK_ID", NO_INDEX),
        "J": f"{job}.{step}" if step else job,
        "j": job,
        "s": step or "batch",
        "N": variables.get("SLURMD_NODENAME", ""),
        "n": variables.get("SLURM_NODEID", "0"),
        "t": variables.get("SLURM_PROCID", "0"),
        "u": variables.get("SLURM_JOB_USER", ""),
        "x": variables.get("SLURM_JOB_NAME", ""),
    }

    def filled(found: re.Match[str]) -> str:
        value = values.get(found[2], found[0])
        return value.zfill(min(10, int(found[1] or 0))) if value.isdecimal() else value

    return Path(re.sub(r"%(\d*)(.)", filled, pattern))


class OutputFile:
    """It is on the volume, so secrets are hidden in it as they are in the log."""

    def __init__(self, path: Path, appends: bool, secrets: list[str]) -> None:
        nfs.make_folders(path.parent)
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if appends else os.O_TRUNC), 0o666)
        self._mask = Mask(secrets)

    @classmethod
    def or_instead(cls, path: Path, appends: bool, secrets: list[str]) -> "OutputFile":
        """A folder of the old site would be made in the container, and be lost with it. Such a file goes here."""
        if path.is_absolute() and not (path.parent.exists() or path.is_relative_to(os.environ["JOBKIT_VOLUME"])):
            print(f"jobkit: there is no {path.parent}, so {path.name} is in the working directory", file=sys.stderr)
            path = Path(path.name)
        return cls(path, appends, secrets)

    def write(self, data: bytes) -> None:
        """Empty data means the end. A full volume must not stop the job, whose log has the same lines."""
        with suppress(OSError):
            os.write(self._file, self._mask.apply(data))
