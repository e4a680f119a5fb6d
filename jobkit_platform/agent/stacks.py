"""Reads Python's stacks from outside a container, with py-spy. The processes are not paused."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from jobkit.model import Json
from jobkit_platform.agent.containers import read_fields

MAX_PROCESSES, MAX_THREADS, MAX_FRAMES, MAX_TEXT = 256, 32, 100, 200
TRIES, AT_ONCE, DUMP_SECONDS, ALL_SECONDS = 3, 4, 5, 10


def of_processes(pids: list[int]) -> list[Json]:
    """Describe each Python among them. Command lines and local variables may hold secrets, and are left out."""
    deadline = time.monotonic() + ALL_SECONDS

    def look_at(pid: int) -> Json | None:
        with suppress(OSError, KeyError):
            if Path(os.readlink(f"/proc/{pid}/exe")).name.startswith("python"):
                return _describe(pid) | _dump(pid, deadline)
        return None

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(filter(None, pool.map(look_at, sorted(pids)[:MAX_PROCESSES])))


def _describe(pid: int) -> Json:
    status = read_fields(Path(f"/proc/{pid}/status"))
    variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    rank = next(
        (int(it[5:]) for it in variables if it.startswith(b"RANK=") and it[5:].isdigit() and len(it) < 15), None
    )
    return {"pid": int(status["NSpid"].split()[-1]), "name": status["Name"], "rank": rank}


def _dump(pid: int, deadline: float) -> Json:
    command, error = ["py-spy", "dump", "--json", "--nonblocking", f"--pid={pid}"], ""
    for _ in range(TRIES):  # A stack that changes as it is read makes no sense.
        if time.monotonic() > deadline:
            return {"threads": [], "error": "the task has too many processes to read them all"}
        spy = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            output, complaint = spy.communicate(timeout=DUMP_SECONDS)
        except subprocess.TimeoutExpired:
            spy.kill()  # It may be stuck in the kernel with its target, so it is not waited for.
            return {"threads": [], "error": "its memory cannot be read just now"}
        with suppress(ValueError):
            return {"threads": _threads(json.loads(output))}
        error = complaint.decode(errors="replace").strip().partition("\n")[0].removeprefix("Error: ")[:MAX_TEXT]
    return {"threads": [], "error": error}


def _threads(dumped: list[Json]) -> list[Json]:
    """Put the main thread first, and the innermost call of each first. Python lists its oldest thread last."""
    ordered = sorted(dumped, key=lambda thread: thread["thread_name"] == "MainThread")
    ordered.reverse()
    return [
        {
            "name": (thread["thread_name"] or "")[:MAX_TEXT],
            "frames": [
                f"{it['name'][:MAX_TEXT]} ({(it['short_filename'] or it['filename'])[-MAX_TEXT:]}:{it['line']})"
                for it in thread["frames"][:MAX_FRAMES]
            ],
        }
        for thread in ordered[:MAX_THREADS]
    ]
