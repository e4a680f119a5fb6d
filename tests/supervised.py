"""The supervisor as PID 1 of a namespace of its own."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from jobkit.model.volume import RUNTIME, SUPERVISOR
from tests.support import PROJECT, eventually

UNSHARE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
# Saves only if its worker, which stands for a DataLoader's, was left alive.
TRAINER = """
import os, signal, sys, time
worker = os.fork()
if not worker:
    time.sleep(600)
def save(*_):
    time.sleep(float(os.environ.get("SAVE_SECONDS", 0.2)))
    assert os.waitpid(worker, os.WNOHANG) == (0, 0), "the worker was killed first"
    open(os.environ["CHECKPOINTS"] + "/state", "w").close()
    print("saved", os.environ.get("RANK", ""), flush=True)
    os.kill(worker, signal.SIGKILL)
    sys.exit(int(os.environ.get("EXIT_CODE", 0)))
signal.signal(signal.SIGTERM, save)
print("training", flush=True)
time.sleep(600)
"""


class Task:
    def __init__(self, volume, command, task="worker-0", attempt=1, env=None, runtime=None, before="", **settings):
        """`before` is a shell script that runs first in the task's namespaces, where it may mount things."""
        self.folder = volume / "job"
        self._log = self.folder / "logs" / str(attempt) / f"{task}.log"
        self._report = volume / f"report-{attempt}-{task}"
        settings |= {"volume": str(volume), "folder": "job", "task": task, "attempt": attempt}
        environment = {
            **os.environ,
            **(env or {}),
            "JOBKIT_SUPERVISOR": json.dumps({**settings, "reportFile": str(self._report)}),
            "JOBKIT_POD_IP": "127.0.0.1",
            "CHECKPOINTS": str(self.folder / "checkpoints"),
            "PYTHONPATH": str(PROJECT),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        supervisor = [sys.executable, "-m", "jobkit_platform.supervisor"]
        if runtime:  # It is started as a pod starts it, and has nothing but its own files.
            supervisor = [word.replace(RUNTIME, str(runtime)) for word in SUPERVISOR]
            del environment["PYTHONPATH"]
        if before:
            supervisor = ["sh", "-ec", f'{before}; exec "$@"', "sh", *supervisor]
        self.process = subprocess.Popen([*UNSHARE, *supervisor, "run", *command], env=environment, cwd=volume)

    @property
    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    @property
    def report(self):
        return json.loads((self._report.exists() and self._report.read_text()) or "{}")

    def once_it_says(self, text, times=1):
        eventually(lambda: self.log.count(text) >= times, repr(text), 30)
        return self

    def signal(self, number=signal.SIGTERM):
        os.kill(int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text()), number)
        return self

    def exit_code(self):
        return self.process.wait(30)


def locked_files(smaps):
    """For each file that a process can read in its memory, whether all of that is locked there."""
    locked = {}
    for name, flags in re.findall(r"^\S+ r\S+ .* /\S*/(\S+)$(?s:.*?)^VmFlags: (.*)$", smaps, re.M):
        locked[name] = locked.get(name, True) and "lo" in flags.split()
    return locked
