"""Halt without losing a step. Importable in every job; needs only the standard library of Python 3.7.

import jobkit_task

for step in range(first_step, steps):
    train_one_step()
    if jobkit_task.should_stop():
        jobkit_task.atomic_save("state.pt", lambda path: torch.save(state, path))
        break
"""

from __future__ import annotations

import os
import shutil
import signal
import threading
import uuid
from pathlib import Path
from types import FrameType
from typing import Callable

__all__ = ["atomic_save", "checkpoint_dir", "should_stop"]

_stop_requested = False
_listener_pid: int | None = None


def _listen() -> None:
    global _listener_pid
    if _listener_pid == os.getpid() or threading.current_thread() is not threading.main_thread():
        return
    _listener_pid = os.getpid()
    earlier, listener = signal.getsignal(signal.SIGTERM), _listener_pid

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        global _stop_requested
        if os.getpid() not in (listener, _listener_pid):
            # A forked worker inherits this handler, and must still die when its pool terminates it.
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
        _stop_requested = True
        if callable(earlier):
            earlier(number, frame)

    signal.signal(signal.SIGTERM, on_sigterm)


def should_stop() -> bool:
    """Whether the job is being halted. Once this has been called, SIGTERM no longer ends the process.

    Call it first from the main thread. Ranks hear the signal at different moments, so a distributed program
    must agree on the answer, for example with an all-reduce, before it acts on it.
    """
    _listen()
    return _stop_requested


def checkpoint_dir() -> Path:
    """The folder that every attempt of this job shares; ./checkpoints outside a job."""
    folder = Path(os.environ.get("JOBKIT_CHECKPOINT_DIR", "checkpoints"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def atomic_save(name: str | os.PathLike[str], write: Callable[[Path], object]) -> Path:
    """Have `write` fill a new file, then make it `name` in one step. A crash leaves the old file whole.

    A relative name is taken inside `checkpoint_dir()`.
    """
    target = Path(name) if os.path.isabs(name) else checkpoint_dir() / name
    target.parent.mkdir(parents=True, exist_ok=True)
    # The name ends as the target's does, since some libraries choose a format by it.
    attempt = os.environ.get("JOBKIT_ATTEMPT", "0")
    scratch = target.with_name(f".partial-attempt{attempt}-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        write(scratch)
        if scratch.is_dir():
            shutil.rmtree(scratch)
            raise IsADirectoryError(f"{name}: only a single file can be replaced in one step. Save an archive.")
        _flush(scratch)
        _renew_lease()
        scratch.replace(target)
    finally:
        if scratch.exists():
            scratch.unlink()
    _flush(target.parent)
    return target


def _renew_lease() -> None:
    """A host that was frozen runs on for a moment when it wakes, before its supervisor can end the task."""
    if "JOBKIT_LEASE" in os.environ:
        try:
            os.utime(os.environ["JOBKIT_LEASE"])
        except FileNotFoundError:
            raise RuntimeError("A newer attempt has taken over, so this one may no longer save.") from None


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
