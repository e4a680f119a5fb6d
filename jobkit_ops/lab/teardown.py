"""Stops a lab in any state, including one that was killed while it started."""

import json
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jobkit_ops.lab.layout import CGROUP_PREFIX, LAB, SWITCH_FILE
from jobkit_ops.system import OpsError, remove

STOP_SECONDS = 60


def start_time(pid: int) -> str | None:
    """Return when a live process started. That tells it from a later one with the same pid."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if state == "Z" else fields[18]


def switch_pid() -> int | None:
    with suppress(OSError, ValueError):
        pid, started = json.loads(SWITCH_FILE.read_text())
        if start_time(pid) == started:
            return int(pid)
    return None


def cgroups(name: str = CGROUP_PREFIX) -> list[Path]:
    """Return the hosts' cgroups, or one host's, and all below them. Children come first."""
    return [Path(path) for path, _, _ in os.walk("/sys/fs/cgroup", topdown=False) if name in path]


def stop() -> None:
    if pid := switch_pid():
        os.killpg(pid, signal.SIGKILL)
    kill(CGROUP_PREFIX, lambda: bool(switch_pid()))
    remove(LAB / "runc")
    remove(SWITCH_FILE)


def kill(name: str, also_running: Callable[[], bool] = bool) -> None:
    """End every process in the cgroups of that name, as a power cut would, and remove the cgroups."""
    deadline = time.monotonic() + STOP_SECONDS
    while (remaining := cgroups(name)) or also_running():
        if time.monotonic() > deadline:
            raise OpsError(f"Processes of the lab will not exit. See {remaining[0] if remaining else SWITCH_FILE}.")
        for cgroup in remaining:
            with suppress(OSError):
                (cgroup / "freezer.state").open("r+").write("THAWED")
            with suppress(OSError):
                for member in (cgroup / "cgroup.procs").read_text().split():
                    os.kill(int(member), signal.SIGKILL)
                cgroup.rmdir()
        time.sleep(0.05)
