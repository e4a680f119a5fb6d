"""Runs one task from start to end. The scheduler reads the outcome from the container's termination message."""

import json
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from jobkit.model.volume import LOGS
from jobkit_platform.common.portable import nfs
from jobkit_platform.common.portable.protocol import DNS_AWAY, IDLE, NODE_RESTARTED, REQUEUE_SIGNAL, REQUEUED

from . import (
    aliases,
    causes,
    code,
    cuda,
    idleness,
    large_files,
    memory,
    mending,
    peers,
    processes,
    python_hooks,
    residency,
    saves,
    shell,
    ssh,
    supplies,
    sweep,
    tools,
    volume,
    workspace,
)
from .environment import task_environment
from .halt import Halt
from .lease import Lease
from .log import Log
from .monitor import Monitor
from .setbacks import Setback, Volumes
from .settings import Settings
from .termination import Termination

STOPPED_EXIT_CODE = 128 + signal.SIGTERM
# Kubernetes cuts a termination message at 4,096 bytes.
MAX_REPORT_BYTES = 4000
REPORT_SECONDS = 1
ASKED_TO_REQUEUE = Setback(REQUEUED, "it asked to be put back in the queue")


class StoppedWhileWaiting(Exception):
    pass


class Task:
    def __init__(self, settings: Settings, container: dict[str, str]) -> None:
        self._settings, self._container = settings, container
        self._lease = Lease(settings)
        self._log = Log([container.get(name, "") for name in settings.secrets], settings.log_limit)
        self._monitor = Monitor(settings, self._lease, self._log)
        self._report: dict[str, Any] = {}
        self._volumes, self._memory_kills = Volumes(settings), memory.KillWatch(self._log.note)
        self._checkpoints: dict[str, Any] = {}
        # A halt records the checkpoints as it found them, the files that it cut short, and how our children ended.
        self._before_halt: dict[Path, float] | None = None
        self._cut: set[Path] = set()
        self._reaped: dict[int, int] = {}
        self._waiting, self._termination = True, Termination()
        self._shares_files = self._wants_requeue = False
        self._child: subprocess.Popen[bytes] | None = None

    def run(self, command: list[str]) -> int:
        wakeups, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGCONT, self._termination.note_sigcont)
        signal.signal(REQUEUE_SIGNAL, self._on_requeue)
        try:
            signal.signal(signal.SIGTERM, self._on_sigterm)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
            self._prepare()
            # A command that prepares its task says by itself when that is ready for others' commands.
            if self._settings.remote_commands and not re.search(r"start\.sh (idle|ready)", " ".join(command)):
                self._lease.mark("started")
            self._waiting = False
            exit_code = self._start(command) or self._supervise(wakeups)
        except StoppedWhileWaiting:
            self._report["stopped"] = True
            exit_code = STOPPED_EXIT_CODE
        except OSError as error:
            self._waiting = False
            self._log.note(f"cannot start the task: {error}")
            exit_code = 1
            if isinstance(error, peers.Unresolved):
                self._blame(Setback(DNS_AWAY, str(error)))
            else:
                self._blame(self._volumes.behind_error(error))
        self._finish(exit_code)
        return exit_code

    def _blame(self, setback: Setback | None) -> None:
        """Report a cause that is not the job's fault, so that the job goes on at no cost in retries."""
        if setback:
            self._report.update(stopped=True, setback=setback.reason, fenced=setback.message)

    def _on_requeue(self, *_: object) -> None:
        self._wants_requeue = True

    def _on_sigterm(self, *_: object) -> None:
        self._termination.note_sigterm()
        if self._waiting:
            self._waiting = False
            raise StoppedWhileWaiting

    def _prepare(self) -> None:
        settings = self._settings
        self._log.keep_in(settings.folder / LOGS / str(settings.attempt) / f"{settings.task}.log")
        volume.make_job_folders(settings)
        if settings.restart:
            self._log.note(f"restart {settings.restart}")
        # This comes before the lease, which tells the peers that this task is ready.
        self._set_up_ssh(lambda: ssh.serve(settings))
        if settings.remote_commands:
            from .remote import server

            tools.install(settings)
            server.start(settings)
        volume.try_writing(settings)
        self._lease.take()
        if self._lease.lost_predecessors():
            self._log.note("waiting for the lease of a task on a lost host to run out")
        self._lease.wait_out_predecessors()
        volume.remove_unfinished_saves(settings)
        self._lay_out_code()
        supplies.prepare(settings, self._container, self._log.note)
        in_hosts_file = bool(aliases.gang_domains(settings))
        peers.wait_for_gang(settings, self._lease, self._log.note, by_dns=not in_hosts_file)
        if settings.aliases or in_hosts_file:
            aliases.maintain(settings, self._lease, self._log.note)
        self._set_up_ssh(lambda: ssh.configure_client(settings, self._lease.addresses()))
        for path, text in settings.generated_files.items():
            Path(path).write_text(settings.placeholders(self._lease.addresses()).fill(text))
            Path(path).chmod(0o755 if text.startswith("#!") else 0o644)
        nfs.refresh(settings.code_folder)
        # Listing the checkpoints makes an NFS client drop what it cached of them in the last attempt.
        self._find_checkpoint()
        residency.lock_mapped_files()
        if self._fenced():
            raise StoppedWhileWaiting

    def _lay_out_code(self) -> None:
        settings = self._settings
        if settings.workspace:
            return workspace.update(settings)
        sharing: dict[str, Any] = {"may_link": settings.shares_files, "is_element": bool(settings.swept)}
        if settings.code:
            code.unpack_once(settings.volume, settings.code, settings.code_folder, self._log.note, **sharing)
        if settings.mended_code:
            mending.mend(settings.volume, settings.code, settings.mended_code, settings.code_folder, **sharing)
        return None

    def _set_up_ssh(self, step: Callable[[], None]) -> None:
        """Take one step of setting up SSH. Many jobs never use the SSH they ask for, so a failure is only logged."""
        try:
            if self._settings.ssh:
                step()
        except ssh.ERRORS as error:
            self._log.note(f"cannot set up ssh, which needs an account with a home folder to write in: {error}")

    def _start(self, command: list[str]) -> int | None:
        """Start the command. If it cannot be run, return the exit code that a shell would give."""
        environment = task_environment(self._container, self._settings)
        self._shares_files = large_files.VARIABLE in environment
        cuda.warn(self._settings, environment, self._log.note)
        if self._settings.swept:
            command = sweep.fill_command(command, self._settings.swept)
        if self._settings.working_dir:
            environment["PWD"] = str(self._settings.working_dir)
        try:
            self._child = subprocess.Popen(
                shell.runnable(command, environment.get("PATH")),
                stdin=subprocess.DEVNULL,
                stdout=self._log.writer,
                stderr=self._log.writer,
                cwd=self._settings.working_dir,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            self._log.note(f"cannot run {command[0]!r}: {error.strerror}. Check the command and the image.")
            return 127 if isinstance(error, FileNotFoundError) else 126
        self._report["ran"] = True
        return None

    def _supervise(self, wakeups: int) -> int:
        overuse = memory.OveruseWatch(self._settings.reserved_memory)
        idle = idleness.IdleWatch(self._settings.idle_seconds, self._settings.working_dir)
        python_hooks.watch(self._log.note)
        self._monitor.start(self._container)
        # The exit is looked at before the signal: a task that had already finished was not stopped.
        while (exit_code := self._reap()) is None:
            if self._fenced():
                return STOPPED_EXIT_CODE
            if self._termination.is_asked:
                return self._halt()
            if self._wants_requeue:
                self._blame(ASKED_TO_REQUEUE)
                return self._halt()
            if idle.is_idle():
                self._blame(Setback(IDLE, f"it was idle for {self._settings.idle_seconds:g} s"))
                return self._halt()
            if setback := self._volumes.behind_failed_saves(self._log.tail):
                self._kill_all()
                self._log.note(f"killed the task, because {setback.message}")
                self._blame(setback)
                return STOPPED_EXIT_CODE
            self._memory_kills.check()
            overuse.check()
            if select.select([wakeups], [], [], min(1, self._settings.lease_seconds / 20))[0]:
                os.read(wakeups, 4096)
        if self._wants_requeue:
            self._blame(ASKED_TO_REQUEUE)
        elif self._settings.peers:
            volume.best_effort(self._check_for_halted_peers)
        return exit_code

    def _check_for_halted_peers(self) -> None:
        """Ranks that agree to stop can exit before this pod gets its own signal. They have not finished."""
        if self._lease.is_announced("halt"):
            self._report["stopped"] = True

    def _halt(self) -> int:
        self._monitor.is_stopping = True
        if self._settings.peers:
            volume.best_effort(lambda: self._lease.announce("halt"))
        halt, memory_kills = (
            Halt(self._log.drain, self._lease if len(self._settings.peers) > 1 else None),
            memory.kills(),
        )
        volume.best_effort(self._note_checkpoints, volume.BRIEF_SECONDS)
        # The note goes first, so that the log shows the program's answer after it.
        self._log.note("asked the task to stop (SIGTERM)")
        halt.begin()
        if self._settings.remote_commands or self._settings.ssh:
            volume.best_effort(lambda: self._lease.mark("halting"), volume.BRIEF_SECONDS)
        self._cut = halt.cut
        # kubelet enforces the grace time. If it kills this process, this report is the one that stands.
        self._report.update(stopped=True, graceExpired=True)
        if self._memory_kills.has_seen_any:  # The runtime will say OOMKilled, although the program outlived that.
            self._report["outOfMemory"] = False
        # A gang is stopped when one of its tasks fails, which may have been for want of this one.
        self._blame(self._volumes.outage())
        volume.best_effort(self._find_checkpoint)
        self._write_report()
        next_report = time.monotonic() + REPORT_SECONDS
        while not halt.wait() and not self._fenced():
            self._reap()
            if memory.kills() > memory_kills:
                self._report["outOfMemory"] = True
            if time.monotonic() > next_report:  # The kubelet or the kernel may end this process at any moment.
                volume.best_effort(self._find_checkpoint, volume.BRIEF_SECONDS)
                self._report["lastLines"], next_report = self._log.last_lines, time.monotonic() + REPORT_SECONDS
                self._write_report()
        halt.let_filters_finish()
        del self._report["graceExpired"]
        endings = (self._reaped.get(pid, seen) or 0 for pid, seen in halt.endings.items())
        if crash := "ran out of memory" if memory.kills() > memory_kills else saves.crash(endings):
            self._report["crash"] = crash
        exit_code = self._reap()
        return STOPPED_EXIT_CODE if exit_code is None else exit_code

    def _fenced(self) -> bool:
        if reason := self._lease.loss():
            self._kill_all()
            self._log.note(f"killed the task, because {reason}")
            self._report.update(stopped=True, fenced=reason)
            self._report["setback"] = self._lease.setback()
        return bool(reason)

    def _reap(self) -> int | None:
        """Collect ended processes, orphans included. Return the command's exit code once it has one."""
        assert self._child
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                status = os.waitstatus_to_exitcode(ended[1])
                if self._termination.is_asked:
                    self._reaped[ended[0]] = status
                if ended[0] == self._child.pid:
                    self._child.returncode = status if status >= 0 else 128 - status
        return self._child.returncode

    def _kill_all(self) -> None:
        processes.send({process.pid for process in processes.own_tree().descendants()}, signal.SIGKILL)

    def _note_checkpoints(self) -> None:
        self._before_halt = volume.checkpoint_times(self._settings)

    def _find_checkpoint(self) -> None:
        in_doubt = "crash" in self._report or "graceExpired" in self._report
        self._checkpoints = saves.describe(self._settings, self._before_halt if in_doubt else None, self._cut)

    def _finish(self, exit_code: int) -> None:
        self._monitor.is_stopping = True
        self._kill_all()
        self._memory_kills.check()
        self._report["lastLines"] = self._log.close(volume.PATIENCE_SECONDS)
        # A host that shuts down signals every process, so the program may have ended before this one heard.
        ended_by_sigterm = self._termination.is_asked and exit_code == STOPPED_EXIT_CODE
        if ended_by_sigterm or (exit_code and self._termination.is_shutdown):
            self._report["stopped"] = True
        if exit_code and self._memory_kills.has_seen_any:
            self._report["outOfMemory"] = self._memory_kills.explains_failure
        # A task that is short of memory stalls, and its volume then only seems to.
        if exit_code and not self._report.get("stopped") and not self._report.get("outOfMemory"):
            self._blame(self._volumes.behind_failure(self._log.tail))
        if exit_code and "setback" not in self._report and not self._report.get("outOfMemory"):
            self._blame(self._monitor.gpu_fault(has_crashed=not self._report.get("stopped")))
        cause = causes.find(self._log.tail, self._shares_files) if exit_code else None
        if cause and not self._report.get("outOfMemory"):
            self._report["cause"] = cause
        self._write_report()
        volume.best_effort(self._find_checkpoint)
        volume.best_effort(self._lease.release)
        self._write_report()

    def _write_report(self) -> None:
        if self._termination.is_shutdown and self._report.get("stopped"):
            self._blame(Setback(NODE_RESTARTED, "its host shut down or restarted"))
        report = self._report | self._checkpoints | self._monitor.history.totals()
        report |= {"signalled": True} if self._termination.is_asked else {}
        while len(text := json.dumps(report)) > MAX_REPORT_BYTES:
            longest = max(("lastLines", "unfinished", "checkpoint"), key=lambda key: len(report.get(key, "")))
            report[longest] = report[longest][50:]
        self._settings.report_file.write_text(text)
