"""On the lab: `jobkit cp` of many small files, against `jobkit submit` of such a folder."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.results import Ratio, Result
from jobkit_ops.lab.layout import LAB
from tests.support import PROGRAMS, run

FILES, FILE_BYTES, FOLDERS, ROUNDS = 5000, 2000, 50, 3


def _jobkit(*words: object) -> float:
    began = time.monotonic()
    run(PROGRAMS / "jobkit", "--kubeconfig", LAB / "users/demo.kubeconfig", *words)
    return time.monotonic() - began


def _round(scratch: Path) -> dict[str, float]:
    """The files are new each time, since `submit` sends only what the volume has never seen."""
    source, name = scratch / "source", "benchmark-copy"
    for number in range(FILES):
        (file := source / str(number % FOLDERS) / str(number)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.urandom(FILE_BYTES))
    os.sync()
    seconds = {
        "submit": _jobkit("submit", source, "--name", name, "--", "true"),
        "rm": _jobkit("rm", "--force", "--purge", name),
        "up": _jobkit("cp", source, f":{name}"),
        "up again": _jobkit("cp", source, f":{name}"),
        "down": _jobkit("cp", f":{name}", scratch / "copy"),
        "down again": _jobkit("cp", f":{name}", scratch / "copy"),
    }
    _jobkit("rm", f":{name}")
    return seconds


def measure() -> Iterator[Result]:
    times: defaultdict[str, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            for what, seconds in _round(Path(scratch)).items():
                times[what].append(seconds)
    for way in ("up", "down"):
        yield Ratio(f"Copying {FILES:,} small files {way}, against submit", times[way], times["submit"], 1.5)
        yield Ratio(f"Copying them {way} again, against the first time", times[f"{way} again"], times[way], 1 / 3)
