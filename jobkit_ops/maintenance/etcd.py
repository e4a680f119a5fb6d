"""Snapshots, made and restored by the tools in etcd's own image, which always match the server.

containerd runs them, since it has the image already. Docker 29.0 to 29.4 cannot even pull it from the registry.
"""

from __future__ import annotations

import base64
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .host import CTR, Failure, Host, run

DATA_DIR = Path("/var/lib/etcd")
PKI = "/etc/kubernetes/pki/etcd"
# Kubelets remember revisions from after the snapshot, and would miss changes until etcd had passed those again.
REVISION_BUMP = 1_000_000_000
CONTAINER = "jobkit-etcd-tools"


@dataclass(frozen=True)
class Database:
    etcdctl: tuple[str, ...]

    def read(self, prefix: str) -> dict[str, bytes]:
        found = json.loads(run(*self.etcdctl, "get", "--prefix", prefix, "--write-out=json")).get("kvs", [])
        return {base64.b64decode(entry["key"]).decode(): base64.b64decode(entry["value"]) for entry in found}

    def names(self, prefix: str) -> list[str]:
        return run(*self.etcdctl, "get", "--prefix", prefix, "--keys-only").split()

    def delete(self, key: str) -> None:
        run(*self.etcdctl, "del", key)


def _prepare(host: Host, image: str) -> None:
    """Get the image, which the kubelet has already except on a new host, and remove what a killed run left."""
    if image not in run(*CTR, "images", "list", "--quiet").split():
        host.run_until_it_works(*CTR, "images", "pull", "--hosts-dir=/etc/containerd/certs.d", image)
    _remove_container()


def _remove_container() -> None:
    for step in (("tasks", "delete", "--force"), ("containers", "delete"), ("snapshots", "delete")):
        with suppress(Failure):
            run(*CTR, *step, CONTAINER)


def _bind(source: str | Path, target: str, mode: str = "rw") -> str:
    return f"--mount=type=bind,src={source},dst={target},options=rbind:{mode}"


def _tool(image: str, *command: str, options: list[str]) -> None:
    try:
        run(*CTR, "run", *options, image, CONTAINER, *command)
    finally:
        _remove_container()


def save(host: Host, target: Path) -> None:
    login = [f"--cacert={PKI}/ca.crt", f"--cert={PKI}/healthcheck-client.crt", f"--key={PKI}/healthcheck-client.key"]
    _prepare(host, image := host.image_of("etcd"))
    with tempfile.TemporaryDirectory(dir=DATA_DIR.parent) as scratch:
        _tool(
            image,
            "etcdctl",
            *["--endpoints=https://127.0.0.1:2379", f"--command-timeout={host.wait_seconds}s", *login],
            *["snapshot", "save", "/scratch/snapshot"],
            options=["--net-host", _bind(PKI, PKI, "ro"), _bind(scratch, "/scratch")],
        )
        shutil.copyfile(Path(scratch, "snapshot"), target)


@contextmanager
def _opened(host: Host, folder: Path, image: str) -> Iterator[Database]:
    """Run etcd on a data folder, in a network of its own, where nothing else can reach it."""
    # The container has no /etc/hosts in which to look up etcd's default, localhost.
    client, peer = "http://127.0.0.1:2379", "http://127.0.0.1:2380"
    addresses = [f"--listen-client-urls={client}", f"--advertise-client-urls={client}", f"--listen-peer-urls={peer}"]
    patience = [f"--{kind}-timeout={host.wait_seconds}s" for kind in ("dial", "command")]
    options = ["--detach", "--null-io", _bind(folder, "/data")]
    try:
        run(*CTR, "run", *options, image, CONTAINER, "etcd", "--data-dir=/data", *addresses)
        yield Database((*CTR, "tasks", "exec", "--exec-id=etcdctl", CONTAINER, "etcdctl", *patience))
        run(*CTR, "tasks", "kill", CONTAINER)
        # containerd refuses this until etcd has closed its files and ended.
        host.run_until_it_works(*CTR, "tasks", "delete", CONTAINER)
    finally:
        _remove_container()


def restore(host: Host, snapshot: Path, image: str, amend: Callable[[Database], str]) -> str:
    """Fill the data folder, which kubeadm then starts etcd on. `amend` edits it first, and its report is returned."""
    if (DATA_DIR / "member").exists():
        raise Failure(f"{DATA_DIR} holds a database already. playbooks/restore.yml sets that aside first.")
    _prepare(host, image)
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
            options=[_bind(scratch, "/scratch")],
        )
        with _opened(host, Path(scratch, "data"), image) as database:
            report = amend(database)
        Path(scratch, "data/member").rename(DATA_DIR / "member")
    return report
