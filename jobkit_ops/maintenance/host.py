"""The control host: its settings, files and programs."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

KUBECTL = ("/usr/local/bin/kubectl", "--kubeconfig=/etc/kubernetes/admin.conf")
CTR = ("ctr", "--namespace=k8s.io")
DAY = 86400


class Failure(Exception):
    """A failure whose message names the cause and the fix."""


@dataclass(frozen=True)
class Outcome:
    changed: bool
    message: str


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    backup_dir: Path
    registry_data_dir: Path
    root: Path = Path("/")
    wait_seconds: int = 300

    @property
    def kubernetes_dir(self) -> Path:
        return self.root / "etc/kubernetes"

    @property
    def cluster_id(self) -> str:
        """The checksum of the certificate authority, which a restore keeps and a new install does not.

        It is empty on a bare host.
        """
        authority = self.kubernetes_dir / "pki/ca.crt"
        return hashlib.sha256(authority.read_bytes()).hexdigest()[:16] if authority.exists() else ""

    @property
    def registry_store(self) -> Path:
        return self.registry_data_dir / "docker/registry/v2"

    def blob(self, checksum: str) -> Path:
        return self.registry_store / "blobs/sha256" / checksum[:2] / checksum / "data"

    @contextmanager
    def private_scratch(self) -> Iterator[Path]:
        """Yield an empty folder on this host's own disk, for files that are not encrypted."""
        folder = self.root / "var/lib/jobkit/scratch"
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder)

    def run_until_it_works(self, *command: str) -> None:
        deadline = time.monotonic() + self.wait_seconds
        while True:
            try:
                run(*command)
                return
            except Failure as error:
                if time.monotonic() > deadline:
                    raise Failure(f"{error}\nIt was tried for {self.wait_seconds} s (cluster_wait_seconds).") from error
            time.sleep(1)

    def image_of(self, component: str) -> str:
        """Return the image that a part of the control plane runs."""
        manifest = self.kubernetes_dir / f"manifests/{component}.yaml"
        found = manifest.exists() and re.search(r"^ +image: (\S+)", manifest.read_text(), re.MULTILINE)
        if not found:
            raise Failure(f"{manifest} is missing or damaged. Run site.yml to repair the control plane.")
        return found[1]


@contextmanager
def new_file(target: Path, mode: int = 0o600) -> Iterator[IO[bytes]]:
    """Write a file that takes its name only when it is whole and on the disk."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    scratch = target.with_name(".partial")
    try:
        with open(scratch, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def run(*command: str | Path, stdin: str = "") -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, input=stdin, capture_output=True, text=True)
    if result.returncode:
        last_lines = "\n".join((result.stderr or result.stdout).splitlines()[-10:])
        raise Failure(f"`{' '.join(words)[:120]}` failed:\n{last_lines}")
    return result.stdout


def kubectl_items(kinds: str) -> list[dict[str, Any]]:
    return list(json.loads(run(*KUBECTL, "get", kinds, "--all-namespaces", "--output=json"))["items"])


def size_in_words(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
