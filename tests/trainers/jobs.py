"""Runs a script as a job's tasks would, one attempt after another, with real signals and no cluster."""

import json
import os
import re
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jobkit_ops.bundle.pins import cache_dir
from tests.support import PROJECT, eventually

SCRIPTS = Path(__file__).parent / "scripts"


class Attempt(NamedTuple):
    codes: list[int]
    log: str

    def places(self, pattern, rank=0):
        return re.findall(rf"^rank {rank}: ({pattern})$", self.log, re.M)

    def steps(self, rank=0):
        return self.places(r"(?:\w+ )?step [\d.]+", rank)

    @property
    def results(self):
        return self.places("result: .*")

    @property
    def said(self):
        return re.findall(r"^jobkit: (.*)", self.log, re.M)


def script(name, **options):
    return [SCRIPTS / name, json.dumps(options)]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Job:
    def __init__(self, folder, python, command):
        self.folder, self.python, self.command = folder, python, command
        self.attempts = []
        folder.mkdir()

    def saves(self):
        return sorted(path.name for path in self.folder.glob("checkpoints/autosave/*/*/[0-9]*"))

    def steps(self, rank=0):
        return [step for attempt in self.attempts for step in attempt.steps(rank)]

    def finish(self, **how):
        attempt = self.attempt(**how)
        assert set(attempt.codes) == {0}, attempt.log
        return attempt

    def halt_at(self, place, **how):
        attempt = self.attempt(place, **how)
        assert set(attempt.codes) == {143} and "Traceback" not in attempt.log, attempt.log
        assert re.fullmatch(r"halted and saved at step \d+\.", attempt.said[-1]), attempt.log
        return attempt

    def attempt(self, place=None, send=signal.SIGTERM, rank=0, tasks=1, env=None, to_first_process=False):
        """Only `rank` gets the signal, so the others must learn of it from that one."""
        log, pause = self.folder / f"log-{len(self.attempts) + 1}", self.folder / "paused"
        shared = {**self._variables(tasks), "PAUSE_FILE": str(pause), "PAUSE_RANK": str(rank), **(env or {})}
        shared["PAUSE_AT"] = place or ""
        with log.open("ab") as output:
            processes = [self._start(output, shared, index, tasks) for index in range(tasks)]
        try:
            if place:
                eventually(lambda: pause.is_symlink() or any(it.poll() is not None for it in processes), place, 300)
                assert pause.is_symlink(), f"never reached {place}:\n{log.read_text()}"
                os.kill(processes[0].pid if to_first_process else int(os.readlink(pause)), send)
                pause.unlink()
            codes = [process.wait(300) for process in processes]
        finally:
            for process in processes:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        self.attempts.append(Attempt(codes, log.read_text()))
        return self.attempts[-1]

    def _start(self, output, shared, index, tasks):
        command = ["bash", "-ec", self.command] if isinstance(self.command, str) else [self.python, *self.command]
        env = shared | {name: str(value) for name, value in self._own_variables(index, tasks).items()}
        return subprocess.Popen(command, env=env, cwd=self.folder, stdout=output, stderr=output, start_new_session=True)

    def _own_variables(self, index, tasks):
        ranks = {"RANK": index, "NODE_RANK": index, "WORLD_SIZE": tasks, "LOCAL_RANK": 0}
        return {"JOBKIT_INDEX": index, **(ranks if tasks > 1 else {})}

    def _variables(self, tasks):
        return {
            "PATH": f"{self.python.parent}:{os.defpath}",
            "HOME": str(self.folder),
            "PYTHONPATH": f"{PROJECT / 'jobkit_task/boot'}:{PROJECT}",
            # The built environments are checked against their checksums, so bytecode must go elsewhere.
            "PYTHONPYCACHEPREFIX": str(cache_dir() / "trainers-bytecode"),
            "PYTHONUNBUFFERED": "1",
            "OMP_NUM_THREADS": "1",
            "HF_HUB_OFFLINE": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(free_port()),
            "JOBKIT_ROLE": "worker",
            "JOBKIT_REPLICAS": str(tasks),
            "JOBKIT_ATTEMPT": str(len(self.attempts) + 1),
            "JOBKIT_CHECKPOINT_DIR": str(self.folder / "checkpoints"),
            "JOBKIT_AUTOSAVE_SECONDS": "600",
        }


def compare_with_unbroken(new_job, places, ranks=1, **how):
    """Halts a job at each place in turn, and compares it with a run that has neither halts nor hooks."""
    unbroken = new_job().finish(env={"JOBKIT_AUTOSAVE_SECONDS": "0"}, **how)
    job = new_job()
    for place in places:
        job.halt_at(place, rank=ranks - 1, **how)
    job.finish(**how)
    for rank in range(ranks):
        assert job.steps(rank) == unbroken.steps(rank) != []
        assert job.attempts[-1].places("result: .*", rank) == unbroken.places("result: .*", rank)
    assert job.attempts[-1].results == unbroken.results != []
    assert all(len(attempt.results) < len(unbroken.results) for attempt in job.attempts[:-1])
    return job
