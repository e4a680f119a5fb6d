"""Gives each training call a folder of its own, and finds that folder again in the next attempt.

A job may run many calls, in a row or side by side, and may skip the finished ones or come back with mended code.
So a call is known by what it looks like, and by its place in the order only among calls that look the same.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
import sys
import uuid
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from .files import atomic_save, checkpoint_dir
from .nfs import make_folders
from .ranks import say
from .saves import Save, saves_in

DESCRIPTION = ".call.json"
# Scripts often put the time of day in a name, which then differs in every attempt.
TIMESTAMP = re.compile(
    r"20\d\d\D?[01]\d\D?[0-3]\d\D?[0-2]\d\D?[0-5]\d(\D?[0-5]\d(\.\d+)?)?|(?<!\d)1[6-9]\d{8}(\.\d+)?(?!\d)"
)
ADDED_BY_LAUNCHERS = re.compile(r"--local[-_]rank=\d+")

_THIS_RUN = uuid.uuid4().hex[:8]


class Recorded(NamedTuple):
    folder: Path
    description: dict[str, Any]
    claimed: bool
    newest: Save | None

    @property
    def finished(self) -> bool:
        return bool(self.newest and self.newest.finished)


def claim_folder(model: object, settings: dict[str, object], world_size: int) -> Path:
    """Return this call's folder. A save must fit `model`, and `settings` tell calls with one model apart."""
    task = f"{os.environ.get('JOBKIT_ROLE', 'worker')}-{os.environ.get('JOBKIT_INDEX', '0')}"
    root = checkpoint_dir().absolute() / "autosave" / task
    make_folders(root)
    call = _describe(model, settings, world_size)
    recorded = [it for it in _recorded_calls(root) if it.description["program"] == call["program"]]
    call["telling_variables"] = _telling_variables(recorded)
    unclaimed = [it for it in recorded if not it.claimed]
    folder = next((it.folder for it in _matches(call, unclaimed) if _claim(it.folder)), None)
    if folder is None:
        folder = _new_folder(root)
        others = [it.newest.folder for it in unclaimed if it.newest]
        if others:
            say(f"starting from the beginning: {others[-1]} was saved with other arguments, settings or layers.")
    atomic_save(folder / DESCRIPTION, lambda path: path.write_text(json.dumps(call, indent=1)))
    return folder


def _describe(model: object, settings: dict[str, object], world_size: int) -> dict[str, Any]:
    arguments = [TIMESTAMP.sub("", word) for word in sys.argv[1:] if not ADDED_BY_LAUNCHERS.fullmatch(word)]
    # Arguments and variables can hold secrets, so only digests are kept.
    return {
        "program": _program(),
        "attempt": _claim_name(),
        "arguments": _digest(arguments),
        "model": _digest(model),
        "world_size": world_size,
        "settings": {name: _digest(TIMESTAMP.sub("", str(value))) for name, value in settings.items()},
        "variables": {name: _digest(value)[:4] for name, value in os.environ.items()},
    }


def _program() -> str:
    module = getattr(sys.modules["__main__"], "__spec__", None)
    if module:
        return str(module.name)
    # An installed command moves when the job's packages change.
    return sys.argv[0].rpartition("/bin/")[2]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _recorded_calls(root: Path) -> Iterator[Recorded]:
    """Yield the calls in the order in which they first began."""
    for number in sorted(int(name[5:]) for name in os.listdir(root) if re.fullmatch(r"call-\d+", name)):
        folder = root / f"call-{number}"
        names = os.listdir(folder)
        if DESCRIPTION in names:
            description, saves = json.loads((folder / DESCRIPTION).read_text()), saves_in(folder)
            yield Recorded(folder, description, _claim_name() in names, saves[-1] if saves else None)


def _differing(one: dict[str, str], other: dict[str, str]) -> set[str]:
    return {name for name, _ in one.items() ^ other.items()}


def _telling_variables(recorded: list[Recorded]) -> list[str]:
    """Return the variables that tell calls apart: those, such as SEED, that differed within one attempt."""
    names: set[str] = set()
    first_in_attempt: dict[str, dict[str, str]] = {}
    for call in (it.description for it in recorded):
        first = first_in_attempt.setdefault(call["attempt"], call["variables"])
        names.update(call["telling_variables"], _differing(first, call["variables"]))
    return sorted(names)


def _matches(call: dict[str, Any], recorded: list[Recorded]) -> list[Recorded]:
    """Return the recorded calls that this one may be, best first."""

    def differences(other: Recorded, kind: str) -> set[str]:
        return _differing(call[kind], other.description[kind])

    def same_command(other: Recorded) -> bool:
        # Arguments such as --nodes change with the job's size.
        resized = other.description["world_size"] != call["world_size"]
        return bool(resized or other.description["arguments"] == call["arguments"])

    def distance(other: Recorded) -> tuple[bool, int, int]:
        other_arguments = other.description["arguments"] != call["arguments"]
        variables = differences(other, "variables").intersection(call["telling_variables"])
        return other_arguments, len(differences(other, "settings")), len(variables)

    commands = list(filter(same_command, recorded))
    # With nothing left unfinished, a call that looks different is a new one, after calls that the script skipped.
    interrupted = any(not other.finished for other in commands)
    fitting = [other for other in commands if other.description["model"] == call["model"]]
    return sorted((other for other in fitting if interrupted or not differences(other, "settings")), key=distance)


def _claim_name() -> str:
    """Name this attempt's claim. Outside a job, or when torchrun restarts it, each run counts as an attempt."""
    attempt, restarts = os.environ.get("JOBKIT_ATTEMPT", _THIS_RUN), os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    return f".claimed-{attempt}-{restarts}"


def _claim(folder: Path) -> bool:
    if not _create(folder / _claim_name()):
        return False
    for earlier in folder.glob(".claimed-*"):
        if earlier.name != _claim_name():
            earlier.rmdir()
    return True


def _new_folder(root: Path) -> Path:
    folder = next(filter(_create, (root / f"call-{number}" for number in itertools.count(1))))
    _claim(folder)
    return folder


def _create(folder: Path) -> bool:
    """Return whether this process created the folder. Only one can, even on NFS."""
    try:
        folder.mkdir()
    except FileExistsError:
        return False
    return True
