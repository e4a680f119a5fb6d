"""Delivers SIGTERM to the training processes and to nothing that they still need.

Signalling only the first process misses the trainer under a shell. Signalling the whole group, as torchrun
does, kills the DataLoader workers, and PyTorch then raises before the trainer can save.
"""

import os
import re
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import mpi, processes
from .lease import Lease
from .processes import Process

SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "busybox"}
# These signal a whole group, or start the next command, when they are signalled.
WRAPPERS = {"timeout", "time", "tini", "dumb-init", "docker-init", "make", "xargs", "uv", "sudo", "su", "runuser"}
# As in `train | tee log`, these end with their input. Ending them early would break the trainer's output.
FILTERS = {"tee", "cat", "grep", "sed", "awk", "gawk", "mawk", "ts", "tr", "cut", "gzip", "logger", "pv"}
# A loop that stamps each line with the time may be running one of these.
BRIEF = {"date", "sleep", "echo", "printf"}
# torchrun and accelerate, Open MPI, MPICH, Horovod and DeepSpeed set these for each rank.
RANK_VARIABLES = {"TORCHELASTIC_RUN_ID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "HOROVOD_RANK", "CROSS_RANK"}
# A process with such a thread belongs to a process group of PyTorch's.
GROUP_THREADS = ("pt_gloo", "gloo_tcp", "pt_nccl")
# This finds the mode in the command line of one of our own helpers. These carry ranks' output and exit codes.
CARRIER = re.compile(r"jobkit_platform\.supervisor\.__main__\0[^\0]*\0(batch|serve|srun|jobkit-rsh)\0")
POLL_SECONDS = 0.05
FLUSH_SECONDS = 2
RELAY_SECONDS = 0.005


def _starts_ranks(process: Process, others: list[Process]) -> bool:
    own_variables = process.variables.keys()
    return any(other.variables.keys() & RANK_VARIABLES - own_variables for other in others)


def _is_data_worker(process: Process) -> bool:
    """An older PyTorch does not name its workers. They catch SIGFPE, and unlike faulthandler, not SIGILL."""
    return process.name == "pt_data_worker" or (process.catches(signal.SIGFPE) and not process.catches(signal.SIGILL))


def _own_ranks(trainer: Process) -> set[int]:
    """Return the ranks that a trainer has started. A rank with no SIGTERM handler is left for the trainer to stop."""

    def is_rank(process: Process, parent: Process) -> bool:
        theirs, inherited = process.variables, parent.variables
        return (
            any(name in theirs and theirs[name] != inherited.get(name, "0") for name in ("RANK", "LOCAL_RANK"))
            or any(name.startswith(GROUP_THREADS) for name in process.thread_names)
            or ("multiprocessing.spawn" in process.command_line and not _is_data_worker(process))
        )

    pairs = ((child, parent) for parent in (trainer, *trainer.descendants()) for child in parent.children)
    return {child.pid for child, parent in pairs if child.catches_sigterm and is_rank(child, parent)}


def _is_filter(process: Process) -> bool:
    """A shell that reads a pipe may also be running the trainer: `ls runs | while read run; do train; done`."""
    if process.name in SHELLS:
        return process.reads_a_pipe and all(it.name in FILTERS | SHELLS | BRIEF for it in process.descendants())
    return process.name in FILTERS and process.reads_a_pipe


def _is_wrapper(process: Process) -> bool:
    below = process.descendants()
    if process.name in WRAPPERS or (
        "multiprocessing.forkserver" in process.command_line and not process.catches_sigterm
    ):
        return bool(below)
    # It would die unsaved, but has started something that listens: torch.multiprocessing.spawn, `conda run`.
    return not process.catches_sigterm and any(
        other.catches_sigterm and not _is_data_worker(other) and other.command_line != process.command_line
        for other in below
    )


def _has_started_mpi(process: Process) -> bool:
    """horovodrun is such a one. A lone MPI program starts a daemon too, but no mpirun."""
    return any(other.name in mpi.DAEMONS - {"orted", "prte", "prted"} for other in process.descendants())


def _stop_signal(trainer: Process) -> int:
    """Under Slurm, a program may save only on the signal that its script names. submitit ignores SIGTERM."""
    named = int(trainer.variables.get("JOBKIT_SLURM_SIGNAL", "0").split()[0])
    is_deaf = not trainer.catches_sigterm or "submitit.core._submit" in trainer.command_line
    return named if named and is_deaf and trainer.catches(named) else signal.SIGTERM


def _has_terminal_or_socket(process: Process) -> bool:
    return any(file.target.startswith("socket:") or file.target.endswith("/ptmx") for file in process.open_files())


class Halt:
    def __init__(self, drain: Callable[[Path], None], lease: Lease | None = None) -> None:
        """`drain` is given each pipe whose reader has been frozen, and must keep reading it. A gang has a `lease`."""
        self._drain, self._lease = drain, lease
        self._daemons: set[int] = set()
        self._ranks: set[int] = set()
        self._gang: mpi.Gang | None = None
        self._finalizing = mpi.Finalizing()
        # Each of these is an srun, which ends by itself when its ranks have.
        self._steps: set[int] = set()
        self._frozen: set[int] = set()
        self._drained: set[str] = set()
        self._shells: set[int] = set()
        self._trainers: set[int] = set()
        self._wrappers: set[int] = set()
        # This maps each launcher to its ranks.
        self._launchers: dict[int, set[int]] = {}
        self._filters: set[int] = set()
        # These wrappers may be relaying output from a terminal or a socket, which nobody else can read for them.
        self._relays: set[int] = set()
        # This holds how each training process ended, where that could be seen.
        self.endings: dict[int, int | None] = {}
        # These files were being written by processes that had no handler, and that the signal therefore killed.
        self.cut: set[Path] = set()

    def begin(self) -> None:
        # Shells and wrappers are frozen until the tree stands still, so that none starts a command unseen.
        frozen: set[int] | None = None
        while frozen != self._shells | self._wrappers:
            frozen = self._shells | self._wrappers
            self._trainers.clear()
            for process in processes.own_tree().children:
                self._classify(process)
            self._freeze(self._shells | self._wrappers)
        signals = {it: _stop_signal(it) for it in map(processes.find, self._trainers) if it}
        deaf = [trainer for trainer, number in signals.items() if not trainer.catches(number)]
        self._ranks = {trainer.pid for trainer in signals if trainer.variables.keys() & RANK_VARIABLES}
        self._gang = mpi.Gang(self._lease, bool(self._ranks)) if self._daemons else None
        if self._gang:
            self._gang.gather()
        self.cut = {Path(file.target) for trainer in deaf for file in trainer.open_files() if file.is_written}
        self._drain_pipes(ending={trainer.pid for trainer in deaf})
        self._relays = {it.pid for it in map(processes.find, self._wrappers) if it and _has_terminal_or_socket(it)}
        # A shell is signalled too, so that it does not go on to its next command. It stays frozen for now.
        processes.send(self._shells, signal.SIGTERM)
        for trainer, number in signals.items():
            processes.send({trainer.pid}, number)

    def _freeze(self, pids: set[int]) -> None:
        processes.freeze(pids - self._frozen)
        self._frozen |= pids

    def _drain_pipes(self, ending: set[int]) -> None:
        """Take over the output that frozen processes were relaying. A full pipe would block a trainer in mid-save."""
        if not self._frozen:
            return
        readers: dict[str, Path] = {}
        outputs, inputs = set(), set()
        for process in processes.own_tree().descendants():
            for pipe in (file for file in process.open_files() if file.target.startswith("pipe:")):
                if process.pid in self._frozen:
                    if not pipe.is_written:
                        readers[pipe.target] = pipe.link
                elif pipe.link.name == "0":
                    inputs.add(pipe.target)
                elif pipe.link.name in ("1", "2") and process.pid not in ending:
                    outputs.add(pipe.target)
        for name in (readers.keys() & outputs) - inputs - self._drained:
            self._drained.add(name)
            self._drain(readers[name])

    def _let_relays_read(self) -> bool:
        """Thaw the relays for a moment if a trainer waits for them, and return whether it did."""
        trainers = [processes.find(pid) for pid in self._trainers] if self._relays else []
        if not all(trainers) or not any(trainer and trainer.waits_to_print for trainer in trainers):
            return False
        # The trainers stand still meanwhile, so that no wrapper sees one end and goes on to its next command.
        processes.freeze(self._trainers)
        processes.send(self._relays, signal.SIGCONT)
        time.sleep(RELAY_SECONDS)
        processes.freeze(self._relays)
        processes.send(self._trainers, signal.SIGCONT)
        return True

    def _classify(self, process: Process) -> None:
        if "multiprocessing.resource_tracker" in process.command_line:
            return  # It ignores the signal, and lives as long as its parent.
        if _is_filter(process):
            self._filters.add(process.pid)
            return
        if carrier := CARRIER.search(process.command_line):
            if carrier[1] == "srun":
                self._steps.add(process.pid)
            elif process.children and (carrier[1] == "batch" or process.parent != os.getpid()):
                self._filters.add(process.pid)
        elif process.name in mpi.DAEMONS:
            self._daemons.add(process.pid)
        elif process.program in SHELLS:
            self._shells.add(process.pid)
        elif _starts_ranks(process, process.children):
            self._launchers[process.pid] = {other.pid for other in process.descendants()}
        elif _starts_ranks(process, process.descendants()) or _is_wrapper(process) or _has_started_mpi(process):
            self._wrappers.add(process.pid)
        else:
            self._trainers |= {process.pid, *_own_ranks(process)}
            return
        for child in process.children:
            self._classify(child)

    def wait(self) -> bool:
        """Wait briefly, and return whether everything that was signalled has ended."""
        _wait_for_any(self._trainers or self._shells, RELAY_SECONDS if self._let_relays_read() else POLL_SECONDS)
        ended = self._trainers - _still_running(self._trainers)
        self._trainers -= ended
        self.endings |= {pid: processes.ending(pid) for pid in ended}
        # A launcher answers one rank's exit by killing the others, which may still be saving. It had to run
        # until now, because it can host the store that the ranks' collectives use.
        if launchers := {launcher for launcher, ranks in self._launchers.items() if ranks & ended} - self._frozen:
            self._freeze(launchers)
            self._drain_pipes(ending=set())
        if self._are_daemons_needed(bool(ended & self._ranks)) or self._trainers:
            return False
        processes.send({*self._launchers, *self._wrappers, *self._daemons}, signal.SIGKILL)
        self._launchers, self._wrappers, self._daemons = {}, set(), set()
        # Only now may their traps run, which often copy a checkpoint or delete scratch files.
        processes.send(self._shells, signal.SIGCONT)
        self._shells, self._steps = _still_running(self._shells), _still_running(self._steps)
        return not self._shells and not self._steps

    def _are_daemons_needed(self, a_rank_has_ended: bool) -> bool:
        if not self._gang:
            return False
        if a_rank_has_ended:
            self._gang.note_end_of_a_rank()
        if self._gang.needs_daemons:
            return bool(self._daemons and (self._ranks or _still_running(self._daemons)))
        if self._daemons - self._frozen:
            self._freeze(self._daemons)
            self._drain_pipes(ending=set())
        processes.send(self._finalizing.among(self._ranks & self._trainers), signal.SIGTERM)
        return bool(_still_running(self._daemons)) and not self._gang.is_frozen_everywhere

    def let_filters_finish(self) -> None:
        deadline = time.monotonic() + FLUSH_SECONDS
        while (running := _still_running(self._filters)) and time.monotonic() < deadline:
            _wait_for_any(running, POLL_SECONDS)


def _still_running(pids: set[int]) -> set[int]:
    return {pid for pid in pids if processes.find(pid)}


def _wait_for_any(pids: set[int], seconds: float) -> None:
    handles = []
    # Before Linux 5.3 there are no process handles, and this is a plain pause.
    with suppress(OSError, AttributeError):
        for pid in pids:
            handles.append(os.pidfd_open(pid))
    select.select(handles, [], [], seconds)
    for handle in handles:
        os.close(handle)
