"""Masks the secrets that jobkit 0.1.0 let tasks print into their logs."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO

from jobkit.errors import NotFound
from jobkit.model.job import Job
from jobkit.model.submission import KNOWN_TOKEN, URL_PASSWORD, looks_secret
from jobkit.model.volume import ELEMENTS, LOGS
from jobkit.progress import Progress
from jobkit_transfer import in_use
from jobkit_transfer.secrets.recognising import MIN_MASKED
from jobkit_transfer.volume import Volume

MASK, BLOCK_BYTES = b"***", 1 << 20


def scrub_logs(
    volume: Volume, progress: Progress, folders: list[str], values: set[str], dry_run: bool
) -> tuple[list[str], list[str]]:
    """Return the logs that are masked, and those that are left because a task may be writing them."""
    jobs = volume.jobs()
    secrets = sorted({it.encode() for it in (*values, *_secret_variables(jobs))} - {MASK}, key=len, reverse=True)
    sizes = dict(_logs_in(volume, folders))
    masked, busy = [], []
    with progress.step(f"Searching {len(sizes)} logs", sum(sizes.values())) as advance:
        for log, size in sizes.items():
            with suppress(NotFound), tempfile.TemporaryFile() as old, tempfile.TemporaryFile() as new:
                old.writelines(volume.chunks(log))
                advance(size)
                if not _copy_masked(old, new, secrets):
                    continue
                if in_use.writers(jobs, log):
                    busy.append(log)
                    continue
                masked.append(log)
                if not dry_run:
                    length = new.tell()
                    new.seek(0)
                    volume.call("PUT /file", {"path": f"/{log}"}, iter(partial(new.read, BLOCK_BYTES), b""), length)
    return masked, busy


def _secret_variables(jobs: Iterable[Job]) -> Iterator[str]:
    """Yield the credentials that stand in jobs' templates, as those from `--env` did in 0.1.0."""
    for variable in (it for job in jobs for role in job.spec.roles for it in role.main.get("env") or []):
        if len(value := str(variable.get("value", ""))) >= MIN_MASKED and looks_secret(variable["name"], value):
            yield value


def _logs_in(volume: Volume, folders: list[str]) -> Iterator[tuple[str, int]]:
    for folder in list(folders):
        with suppress(NotFound):
            folders = [
                *folders,
                *(f"{folder}/{ELEMENTS}/{it['name']}" for it in volume.listing(f"{folder}/{ELEMENTS}")[1:]),
            ]
    for top in (f"{folder}/{LOGS}" for folder in folders):
        with suppress(NotFound):
            files = (it for it in volume.listing(top, recursive=True) if not it["folder"])
            yield from ((f"{top}/{it['name']}", it["size"]) for it in files if it["name"].endswith(".log"))


def _copy_masked(old: IO[bytes], new: IO[bytes], secrets: list[bytes]) -> bool:
    """Return whether anything was masked. Each block ends with a line, so that no secret is split."""
    old.seek(0)
    is_changed = False
    while block := old.read(BLOCK_BYTES) + old.readline():
        clean = block
        for secret in secrets:
            clean = clean.replace(secret, MASK)
        clean = re.sub(KNOWN_TOKEN.encode(), MASK, clean)
        clean = re.sub(URL_PASSWORD.encode(), lambda it: it[0].removesuffix(it["secret"] + b"@") + MASK + b"@", clean)
        is_changed |= clean != block
        new.write(clean)
    return is_changed
