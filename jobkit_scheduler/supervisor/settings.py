"""What the scheduler tells a supervisor. Old and new releases meet here, so only add keys, with defaults."""

import json
import os
from pathlib import Path
from typing import Any

VARIABLE = "JOBKIT_SUPERVISOR"


class Settings:
    def __init__(self, given: dict[str, Any], address: str) -> None:
        self.volume = Path(given["volume"])
        self.folder: Path = self.volume / given["folder"]
        self.task: str = given["task"]
        self.attempt: int = given["attempt"]
        self.restart: int = given.get("restart", 0)
        self.address = address
        self.code: str | None = given.get("code")
        self.working_dir = self.folder / "code" if self.code and not given.get("keepWorkingDir") else None
        # The task's gang, and the domain in which its names resolve.
        self.peers = [f"{role}-{index}" for role, size in given.get("gang", {}).items() for index in range(size)]
        self.domain: str = given.get("domain", "")
        self.lost_attempts: list[int] = given.get("lostAttempts", [])
        self.lease_seconds: float = given.get("leaseSeconds", 60)
        self.report_file = Path(given.get("reportFile", "/dev/termination-log"))

    @classmethod
    def from_environment(cls) -> "Settings":
        return cls(json.loads(os.environ[VARIABLE]), os.environ["JOBKIT_POD_IP"])


def task_environment() -> dict[str, str]:
    """The container's own variables, without those that this interpreter added on starting."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    environment = dict(entry.split("=", 1) for entry in entries if "=" in entry)
    del environment[VARIABLE]
    if preload := environment.pop("JOBKIT_LD_PRELOAD", None):
        environment["LD_PRELOAD"] = preload
    helpers = str(Path(__file__).parent.parent / "python")
    environment["PYTHONPATH"] = ":".join(filter(None, [environment.get("PYTHONPATH"), helpers]))
    return environment
