"""Encrypts and decrypts with age. This host keeps only the public key, and is lent the private one for a restore."""

from __future__ import annotations

import hashlib
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from .host import Failure, new_file

SUFFIX = ".age"
CHUNK = 1 << 20


class Unreadable(Exception):
    """The file is damaged, or was encrypted to another key."""


def _age(*arguments: str | Path, stdout: int | IO[bytes]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(["age", *arguments], stdin=subprocess.PIPE, stdout=stdout, stderr=subprocess.PIPE)
    except FileNotFoundError:
        raise Failure("age is not installed. Build the bundle again, and run `jobkit cluster up`.") from None


@contextmanager
def encrypting(target: Path, public_key: str) -> Iterator[IO[bytes]]:
    """Yield a stream whose content reaches `target` only in encrypted form."""
    with new_file(target) as file:
        process = _age("--encrypt", "--recipient", public_key, stdout=file)
        assert process.stdin
        try:
            # When age gives up, as on a full disk, its own words say more than the broken pipe.
            with suppress(BrokenPipeError):
                yield process.stdin
        finally:
            errors = process.communicate()[1]
        if process.returncode:
            raise Failure(f"{target} could not be written: {_first_line(errors)}")


def decrypt(source: Path, private_key: str, write: Callable[[bytes], object] = len) -> str:
    """Pass the content to `write`, and return its checksum. A file that was never encrypted is read as it is."""
    if source.suffix != SUFFIX:
        return checksum(source, write)
    with _age("--decrypt", "--identity", "-", source, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout and process.stderr
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(private_key.encode())
        found = _digest(process.stdout, write)
        errors = process.stderr.read()
    if process.returncode:
        raise Unreadable(_first_line(errors))
    return found


def checksum(path: Path, write: Callable[[bytes], object] = len) -> str:
    with path.open("rb") as file:
        return _digest(file, write)


def _digest(stream: IO[bytes], write: Callable[[bytes], object]) -> str:
    digest = hashlib.sha256()
    while chunk := stream.read(CHUNK):
        digest.update(chunk)
        write(chunk)
    return digest.hexdigest()


def _first_line(errors: bytes) -> str:
    return errors.decode(errors="replace").partition("\n")[0]
