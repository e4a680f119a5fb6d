"""Runs programs and replaces files, with failures that a person can act on."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO


class OpsError(Exception):
    """A failure whose message names the cause and the fix."""


def say(message: str) -> None:
    sys.stderr.write(f"{message}\n")


def run(*command: str | Path) -> str:
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except FileNotFoundError:
        raise OpsError(f"{words[0]} is not installed. Use apt, or in a clone `make system-packages`.") from None
    if result.returncode:
        last_lines = "\n".join((result.stdout + result.stderr).splitlines()[-20:])
        raise OpsError(f"`{shlex.join(words)[:200]}` failed:\n{last_lines}")
    return result.stdout


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def open_private(path: Path, mode: Literal["w", "a"]) -> TextIO:
    """Open a file for writing. If it is new, only its owner can read it."""
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `target` only if the block completes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".partial-{target.name}")
    remove(scratch)
    yield scratch
    if target.is_dir():
        remove(target)
    scratch.replace(target)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def exit_on_error(main: Callable[[], None]) -> None:
    try:
        main()
    except OpsError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
