"""Hears the SIGTERM of a halt, and ends the process once it has saved."""

from __future__ import annotations

import atexit
import gc
import io
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

EXIT_CODE = 128 + signal.SIGTERM

_stop_requested = False
_listener_pid: int | None = None


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _die_by_default() -> None:
    """A forked worker inherits its parent's handler, and must still die when its pool terminates it."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTERM)


def _listen() -> None:
    global _listener_pid
    if _listener_pid == os.getpid() or not _in_main_thread():
        return
    _listener_pid = os.getpid()
    earlier, listener = signal.getsignal(signal.SIGTERM), _listener_pid

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        global _stop_requested
        if os.getpid() not in (listener, _listener_pid):
            _die_by_default()
        _stop_requested = True
        if callable(earlier):
            earlier(number, frame)

    signal.signal(signal.SIGTERM, on_sigterm)


def should_stop() -> bool:
    """Return whether the job is being halted. Once this has been called, SIGTERM no longer ends the process.

    Call it first from the main thread. Ranks hear the signal at different moments, so a distributed program
    must agree on the answer, for example with an all-reduce, before it acts on it.
    """
    _listen()
    return _stop_requested


class HeldSignal:
    """Keeps SIGTERM from the script until the save is complete.

    The script's own handler might exit before the save, or end the training in a way that looks like its true end.
    """

    def __init__(self) -> None:
        self.heard = _stop_requested
        self._pid = os.getpid()
        self._script_handler: Any = signal.SIG_DFL

    def hold(self) -> None:
        """Call this again now and then, since the script may install a handler at any time."""
        current = signal.getsignal(signal.SIGTERM)
        if current is not self and _in_main_thread():
            self._script_handler = current or signal.SIG_DFL
            signal.signal(signal.SIGTERM, self)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._pid:
            _die_by_default()
        self.heard = True

    def run_script_handler(self) -> None:
        if callable(self._script_handler):
            with suppress(SystemExit, KeyboardInterrupt):
                self._script_handler(signal.SIGTERM, sys._getframe())
        self.heard = False

    def release(self) -> None:
        """Give the signal back. One that came too late for the ranks' last vote now has its usual effect."""
        current: object = signal.getsignal(signal.SIGTERM)
        if current == self:
            signal.signal(signal.SIGTERM, self._script_handler)
            if self.heard:
                if isinstance(sys.exc_info()[1], Exception):
                    traceback.print_exc()  # The signal would end the process before Python shows why training failed.
                os.kill(os.getpid(), signal.SIGTERM)


def exit_now() -> NoReturn:
    """Exit without an exception, which a script could catch and then go on as though training were over."""
    try:
        atexit._run_exitfuncs()
        for candidate in gc.get_objects():
            if type(candidate) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with suppress(OSError, ValueError):
                    candidate.flush()
    finally:
        os._exit(EXIT_CODE)
