"""What the scheduler tells a supervisor. Old and new releases meet here, so only add keys, with defaults."""

import json
import os
from pathlib import Path
from typing import Any

from jobkit.model.volume import CHECKPOINTS, CODE, OUTPUT
from jobkit_platform.common.portable.placeholders import Placeholders
from jobkit_platform.common.portable.protocol import VARIABLE

# This is one version's folder. A task keeps to it when an upgrade moves the link that it was started through.
RUNTIME = Path(__file__).parents[2]


def helper_command(*words: str) -> list[str]:
    """Return the command that runs this program again, in another of its modes."""
    return [str(RUNTIME / "bin/busybox"), "sh", str(RUNTIME / "supervisor/start.sh"), *words]


def own_program(name: str) -> list[str]:
    """Return the command that runs one of the runtime's programs, on the runtime's own libc."""
    # Given no path to itself, a server cannot start itself anew, which it would do on the image's libc.
    loader = [RUNTIME / "lib/ld-linux-x86-64.so.2", "--library-path", RUNTIME / "lib", "--argv0", f"jobkit/{name}"]
    return [*map(str, loader), str(RUNTIME / "bin" / name)]


class Settings:
    def __init__(self, given: dict[str, Any], address: str) -> None:
        self.volume = Path(given["volume"])
        self.folder: Path = self.volume / given["folder"]
        self.output: Path = self.volume / given.get("output", f"{given['folder']}/{OUTPUT}")
        # These are the values of an array's element, by their placeholders.
        self.swept: dict[str, str] = given.get("swept", {})
        self.task: str = given["task"]
        self.attempt: int = given["attempt"]
        self.restart: int = given.get("restart", 0)
        self.address = address
        self.code: str | None = given.get("code")
        self.mended_code: str | None = given.get("mendedCode")
        self.shares_files: bool = given.get("shareFiles", False)
        has_code = self.code or self.mended_code
        # Several jobs can share a working directory. This has its `folder`, and the `version` of this job's code.
        self.workspace: dict[str, Any] = given.get("workspace", {})
        self.code_folder: Path = self.volume / self.workspace.get("folder", given["folder"]) / CODE
        self.working_dir = self.code_folder if has_code and not given.get("keepWorkingDir") else None
        # This is in bytes, and is given only for a task that has no memory limit.
        self.reserved_memory: int | None = given.get("reservedMemory")
        # Supplies are the job's packages and weights.
        self.supplies: dict[str, Any] = given.get("supplies", {})
        # The peers are the task's gang, and their names resolve in the domain.
        self.peers = [f"{role}-{index}" for role, size in given.get("gang", {}).items() for index in range(size)]
        self.domain: str = given.get("domain", "")
        self.lost_attempts: list[int] = given.get("lostAttempts", [])
        self.lease_seconds: float = given.get("leaseSeconds", 60)
        self.idle_seconds: float = given.get("idleSeconds", 0)
        self.hang_seconds: float = given.get("hangSeconds", 0)
        self.agent_folder = Path(given.get("agentFolder", "/dev"))
        self.probe_port: int = given.get("probePort", 0)
        # These are the names of the shared volumes that the task may write to, by where each is mounted.
        self.shared: dict[Path, str] = {Path(path): name for path, name in given.get("sharedVolumes", {}).items()}
        self.log_limit: int = given.get("logLimitBytes", 0)
        self.report_file = Path(given.get("reportFile", "/dev/termination-log"))
        # Placeholders are filled from the facts, and from each role's size in this attempt.
        self.facts: dict[str, Any] = given.get("facts", {})
        self.sizes: dict[str, int] = given.get("sizes", {})
        # The scheduler could not fill in these variables, because they need addresses.
        self.variables: list[dict[str, Any]] = given.get("variables", [])
        # The pod template sets these variables, so those above must not replace them.
        self.kept_variables: list[str] = given.get("keptVariables", [])
        self.aliases: dict[str, list[str]] = given.get("aliases", {})
        self.hosts_file = Path(given.get("hostsFile", "/etc/hosts"))
        # The kubelet writes that file anew whenever it starts another of the pod's containers.
        self.owns_hosts_file: bool = given.get("ownsHostsFile", False)
        self.remote_commands: bool = given.get("remoteCommands", False)
        # These files are written as the task starts. Their texts have placeholders.
        self.generated_files: dict[str, str] = given.get("generatedFiles", {})
        self.ssh: dict[str, Any] = given.get("ssh", {})
        # The values of the variables with these names must not reach the log.
        self.secrets: list[str] = given.get("secrets", [])
        more = [Path(self.placeholders().fill(folder)) for folder in given.get("checkpointDirs", [])]
        self.checkpoint_dirs = [self.folder / CHECKPOINTS, *more]

    @classmethod
    def from_environment(cls, container: dict[str, str]) -> "Settings":
        return cls(json.loads(container[VARIABLE]), container["JOBKIT_POD_IP"])

    def placeholders(self, addresses: dict[str, str] | None = None) -> Placeholders:
        return Placeholders(self.facts, self.sizes, self.task, addresses)


def container_environment(process: str) -> dict[str, str]:
    """Return the variables that a process was started with, without those that this interpreter adds."""
    entries = os.fsdecode(Path(f"/proc/{process}/environ").read_bytes()).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)
