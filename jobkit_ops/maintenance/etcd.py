"""Snapshots, made and restored by the tools in etcd's own image, which always match the server."""

from __future__ import annotations

import base64
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .host import Failure, Host, run

DATA_DIR = Path("/var/lib/etcd")
PKI = "/etc/kubernetes/pki/etcd"
# Kubelets remember revisions from after the snapshot, and would miss changes until etcd had passed those again.
REVISION_BUMP = 1_000_000_000
PULL_TRIES = 10
CONTAINER = "jobkit-restored-etcd"


@dataclass(frozen=True)
class Database:
    etcdctl: tuple[str, ...]

    def read(self, prefix: str) -> dict[str, bytes]:
        found = json.loads(run(*self.etcdctl, "get", "--prefix", prefix, "--write-out=json")).get("kvs", [])
        return {base64.b64decode(entry["key"]).decode(): base64.b64decode(entry["value"]) for entry in found}

    def delete(self, key: str) -> None:
        run(*self.etcdctl, "del", key)


def _tool(image: str, program: str, *arguments: str, mounts: list[str]) -> None:
    volumes = [f"--volume={mount}" for mount in mounts]
    run("docker", "run", "--rm", "--network=host", "--user=0", *volumes, f"--entrypoint={program}", image, *arguments)


def _pull(image: str) -> None:
    """Pull an image patiently. Docker caches /etc/hosts for five seconds, and a new host has only just written it."""
    for _ in range(PULL_TRIES):
        with suppress(Failure):
            run("docker", "pull", image)
            return
        time.sleep(2)


def save(host: Host, target: Path) -> None:
    login = [f"--cacert={PKI}/ca.crt", f"--cert={PKI}/healthcheck-client.crt", f"--key={PKI}/healthcheck-client.key"]
    with tempfile.TemporaryDirectory(dir=DATA_DIR.parent) as scratch:
        _tool(
            host.image_of("etcd"),
            "etcdctl",
            *["--endpoints=https://127.0.0.1:2379", "--command-timeout=300s", *login],
            *["snapshot", "save", "/scratch/snapshot"],
            mounts=[f"{PKI}:{PKI}:ro", f"{scratch}:/scratch"],
        )
        shutil.copyfile(Path(scratch, "snapshot"), target)


@contextmanager
def _opened(folder: Path, image: str) -> Iterator[Database]:
    """Run etcd on a data folder, where nothing else can reach it."""
    options = ["--detach", f"--name={CONTAINER}", "--network=none", "--user=0", f"--volume={folder}:/data"]
    database = Database(("docker", "exec", CONTAINER, "etcdctl", "--dial-timeout=300s", "--command-timeout=300s"))
    run("docker", "run", *options, "--entrypoint=etcd", image, "--data-dir=/data")
    try:
        yield database
    finally:
        run("docker", "stop", CONTAINER)
        run("docker", "rm", CONTAINER)


def restore(host: Host, snapshot: Path, image: str, amend: Callable[[Database], str]) -> str:
    """Fill the data folder, which kubeadm then starts etcd on. `amend` edits it first, and its report is returned."""
    if (DATA_DIR / "member").exists():
        raise Failure(f"{DATA_DIR} holds a database already. playbooks/restore.yml sets that aside first.")
    _pull(image)
    with suppress(Failure):
        run("docker", "rm", "--force", CONTAINER)  # A killed run may have left it.
    peer = f"https://{host.address}:2380"
    DATA_DIR.mkdir(mode=0o700, exist_ok=True)
    # The scratch folder is inside the data folder, which may be a disk of its own.
    with tempfile.TemporaryDirectory(dir=DATA_DIR) as scratch:
        shutil.copyfile(snapshot, Path(scratch, "snapshot"))
        _tool(
            image,
            # Kubernetes' images of 3.5 have no etcdutl, and from 3.6 etcdctl cannot restore.
            "etcdctl" if image.rpartition(":")[2].startswith("3.5.") else "etcdutl",
            *["snapshot", "restore", "/scratch/snapshot", "--data-dir=/scratch/data"],
            *[f"--name={host.name}", f"--initial-cluster={host.name}={peer}", f"--initial-advertise-peer-urls={peer}"],
            *[f"--bump-revision={REVISION_BUMP}", "--mark-compacted"],
            mounts=[f"{scratch}:/scratch"],
        )
        with _opened(Path(scratch, "data"), image) as database:
            report = amend(database)
        Path(scratch, "data/member").rename(DATA_DIR / "member")
    return report
