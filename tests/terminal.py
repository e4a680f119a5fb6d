"""A person at a real pseudo-terminal."""

import fcntl
import os
import re
import struct
import subprocess
import termios
import threading
from contextlib import suppress

from tests.support import HEARING_CTRL_C, PROJECT, eventually


class Terminal:
    def __init__(self, *command, cwd=PROJECT, env=None):
        self._ours, theirs = os.openpty()
        self.resize(100, 30)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *HEARING_CTRL_C, *map(str, command)],
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            cwd=cwd,
            env={**os.environ, "TERM": "xterm", **(env or {})},
        )
        os.close(theirs)
        self.screen, self._read_up_to = "", 0
        self._reader = threading.Thread(target=self._collect, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.screen[-3000:])

    def _collect(self):
        with suppress(OSError):
            while data := os.read(self._ours, 1 << 16):
                self.screen += data.decode(errors="replace")

    def resize(self, columns, rows):
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def expect(self, pattern):
        """Waits for the pattern in what has been shown since the last match."""

        def shown():
            was_open = self._reader.is_alive()
            found = re.compile(pattern).search(self.screen, self._read_up_to)
            assert found or was_open, f"it ended without showing {pattern!r}"
            return found

        found = eventually(shown, repr(pattern))
        self._read_up_to = found.end()
        return found

    def exit_code(self):
        return self.process.wait(120)
