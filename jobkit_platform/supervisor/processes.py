"""A snapshot of the processes below the supervisor."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# These are write and writev on x86-64, each with standard output or standard error.
PRINTING_CALLS = ("1 0x1 ", "1 0x2 ", "20 0x1 ", "20 0x2 ")
# These are nanosleep and clock_nanosleep.
SLEEPING_CALLS = ("35 ", "230 ")
FREEZE_SECONDS = 2


class OpenFile(NamedTuple):
    link: Path
    # This is a path, or a name such as `pipe:[7]`.
    target: str
    is_written: bool


class Process:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._folder = Path(f"/proc/{pid}")
        status = dict(line.partition(":")[::2] for line in self._read("status").splitlines())
        self.name = status["Name"].strip()
        self.parent = int(status["PPid"])
        # A main thread can be a zombie while other threads still write.
        self.ended = status["State"].split()[0] in "ZX" and int(status["Threads"]) <= 1
        self._caught = int(status["SigCgt"], 16)
        self.catches_sigterm = self.catches(signal.SIGTERM)
        # This is how often the main thread has waited for anything.
        self.waits = int(status.get("voluntary_ctxt_switches", 0))
        self.children: list[Process] = []

    def catches(self, number: int) -> bool:
        return bool(self._caught >> (number - 1) & 1)

    @property
    def program(self) -> str:
        """Return the executable's name. For a script that is its interpreter, unlike `name`."""
        return Path(self._link("exe")).name or self.name

    @property
    def command_line(self) -> str:
        return self._read("cmdline")

    @property
    def variables(self) -> dict[str, str]:
        """Return the variables that the process was started with."""
        return dict(entry.partition("=")[::2] for entry in self._read("environ").split("\0"))

    @property
    def thread_names(self) -> list[str]:
        with suppress(OSError):
            return [self._read(f"task/{thread}/comm").strip() for thread in os.listdir(self._folder / "task")]
        return []

    @property
    def reads_a_pipe(self) -> bool:
        return self._link("fd/0").startswith("pipe:")

    @property
    def waits_to_print(self) -> bool:
        calls = (self._read(f"task/{thread.name}/syscall") for thread in self._folder.glob("task/*"))
        return any(call.startswith(PRINTING_CALLS) for call in calls)

    @property
    def can_act(self) -> bool:
        """Return whether a thread runs or can be woken. One that waits for a disk takes its signals before it acts."""
        stats = (self._read(f"task/{thread.name}/stat") for thread in self._folder.glob("task/*"))
        return any(stat.rpartition(") ")[2].startswith(("R", "S")) for stat in stats)

    @property
    def sleeps(self) -> bool:
        return self._read("syscall").startswith(SLEEPING_CALLS)

    @property
    def traffic(self) -> str:
        """Return text that changes whenever the process reads or writes."""
        return self._read("io")

    def open_files(self) -> list[OpenFile]:
        found = []
        for link in self._folder.glob("fd/*"):
            with suppress(OSError):
                found.append(OpenFile(link, os.readlink(link), bool(link.lstat().st_mode & 0o200)))
        return found

    def has_loaded(self, library: str) -> bool:
        return f"/{library}" in self._read("maps")

    def descendants(self) -> list["Process"]:
        return [process for child in self.children for process in (child, *child.descendants())]

    def _read(self, name: str) -> str:
        with suppress(OSError):
            return os.fsdecode((self._folder / name).read_bytes())
        return ""

    def _link(self, name: str) -> str:
        with suppress(OSError):
            return os.readlink(self._folder / name)
        return ""


def find(pid: int) -> Process | None:
    """Return the process, or None if it has ended."""
    with suppress(KeyError):
        process = Process(pid)
        return None if process.ended else process
    return None


def ending(pid: int) -> int | None:
    """Return the exit code, or minus the signal, of a process that its parent has not collected yet."""
    with suppress(OSError, ValueError):
        return os.waitstatus_to_exitcode(int(Path(f"/proc/{pid}/stat").read_bytes().split()[-1]))
    return None


def own_tree() -> Process:
    found = {int(name): process for name in os.listdir("/proc") if name.isdigit() and (process := find(int(name)))}
    for process in found.values():
        if process.parent in found:
            found[process.parent].children.append(process)
    return found[os.getpid()]


def send(pids: set[int], number: int) -> set[int]:
    """Return those that the signal reached."""
    reached = set()
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
            reached.add(pid)
    return reached


def freeze(pids: set[int]) -> None:
    """Return once they stand still. Until a busy host has run it again, a parent may collect a child's exit code."""
    deadline = time.monotonic() + FREEZE_SECONDS
    for pid in send(pids, signal.SIGSTOP):
        while (process := find(pid)) and process.can_act and time.monotonic() < deadline:
            time.sleep(0.001)
