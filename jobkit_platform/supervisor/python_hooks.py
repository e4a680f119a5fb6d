"""Makes a Python load jobkit_task's hooks even if PYTHONPATH is replaced, and warns of one that has not loaded them."""

import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import processes
from .processes import Process

BOOT = "python/jobkit_task/boot"
START = Path(__file__).with_name("python_start") / "sitecustomize.py"
# This does nothing without the variable, so it is harmless in a folder that outlasts the task.
PTH = (
    "import os; file = os.environ.get('JOBKIT_PYTHON_START', ''); os.path.isfile(file) and "
    "__import__('importlib.machinery').machinery.SourceFileLoader('jobkit_start', file).exec_module("
    "type(os)('jobkit_start'))\n"
)
# This matches a command line on which -E, -I or -S keeps Python from reading PYTHONPATH or sitecustomize.
IGNORES_PYTHONPATH = re.compile(r"[^\0]*(\0-[bBdOPqsuv]+)*\0-[bBdOPqsuv]*[EIS]")
FIRST_CHECK_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 60


def site_folders(prefix: Path) -> list[Path]:
    return [*prefix.glob("lib/python3*/site-packages"), *prefix.glob("lib/python3/dist-packages")]


def write_pth(site: Path) -> bool:
    """Return whether the folder now has our .pth file."""
    file = site / "jobkit.pth"
    with suppress(OSError):
        if not (file.exists() and file.read_text() == PTH):
            site.mkdir(parents=True, exist_ok=True)
            file.write_text(PTH)
        return True
    return False


def watch(note: Callable[[str], None]) -> None:
    """Say once if a Python trains without the hooks. This needs a thread, because reading /proc can hang."""

    def keep_checking() -> None:
        pause = FIRST_CHECK_SECONDS
        while True:
            time.sleep(pause)
            if process := next(filter(_lacks_hooks, processes.own_tree().descendants()), None):
                python = process.command_line.partition("\0")[0]
                return note(
                    f"autosave is off: {python} was started without jobkit's hooks. Add to PYTHONPATH instead of "
                    "replacing it, and leave out -E, -I and -S. Until then, a halt loses the work since the "
                    "script's own last checkpoint."
                )
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    threading.Thread(target=keep_checking, daemon=True).start()


def _lacks_hooks(process: Process) -> bool:
    if not process.program.startswith("python"):
        return False
    variables = process.variables
    if not variables.get("JOBKIT_AUTOSAVE_SECONDS", "").strip("0."):
        return False
    if BOOT in variables.get("PYTHONPATH", "") and not IGNORES_PYTHONPATH.match(process.command_line):
        return False
    # A Python that got the hooks from the .pth file keeps the start file open, as a sign.
    has_sign = any(os.path.basename(file.target) == START.name for file in process.open_files())
    return not has_sign and process.has_loaded("libtorch")
