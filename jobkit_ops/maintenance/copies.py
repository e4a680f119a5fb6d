"""Keeps a copy of the backups on other hosts, over SFTP, and fetches from it for a restore."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from . import backups, credentials
from .backups import MANIFEST, NAME, Backup, Damaged
from .credentials import RECORD
from .host import Failure, Host, Outcome, run, size_in_words

SETTINGS = "etc/jobkit/backups"
# A kubelet evicts its jobs below 5 GiB.
RESERVED_BYTES = 10 * 2**30


@dataclass(frozen=True)
class CopyHost:
    name: str
    connection: tuple[str, ...]
    """The arguments with which sftp reaches the copy's folder."""

    @classmethod
    def named(cls, host: Host, name: str) -> CopyHost:
        folder = host.root / SETTINGS
        if not (folder / f"{name}.json").exists():
            raise Failure(f"{name} is not set up to keep a copy. Run `jobkit cluster up --tags maintenance`.")
        place = json.loads((folder / f"{name}.json").read_text())
        options = {
            "IdentityFile": folder / "ssh-key",
            "IdentitiesOnly": "yes",
            "UserKnownHostsFile": folder / f"{name}.known_hosts",
            "HostKeyAlias": name,
            "StrictHostKeyChecking": "yes",
            "Port": place["port"],
            "ConnectTimeout": 15,
            "ServerAliveInterval": 20,
        }
        flags = (f"-o{option}={value}" for option, value in options.items())
        return cls(name, ("-F", "none", *flags, f"jobkit-backups@{place['address']}"))

    def sftp(self, *commands: str | Iterable[str | Path]) -> list[str]:
        """Run sftp commands, each given as a line or as words. A failure stops them, unless a hyphen comes first."""
        script = "".join(f"@{words if isinstance(words, str) else shlex.join(map(str, words))}\n" for words in commands)
        try:
            return run("sftp", "-b", "-", *self.connection, stdin=script).splitlines()
        except Failure as error:
            cause = " ".join(str(error).splitlines()[1:])
            raise Failure(f"The copy of the backups on {self.name} cannot be used: {cause}") from None

    def files(self) -> dict[str, int]:
        """Return the size of each file in the copy, by its path."""
        rows = [line.split() for line in self.sftp("-ls -ln */*")]
        return {row[-1]: int(row[4]) for row in rows if row and row[0].startswith("-")}

    def free_bytes(self) -> int:
        return int(self.sftp("df")[-1].split()[2]) * 1024

    def put(self, root: Path, paths: list[str]) -> None:
        folders = [["-mkdir", folder] for folder in sorted({os.path.dirname(path) for path in paths} - {""})]
        moves = [(("put", "-f", root / path, ".partial"), ("rename", ".partial", path)) for path in paths]
        self.sftp(*folders, *(command for move in moves for command in move))

    def get(self, root: Path, paths: list[str]) -> None:
        for folder in {os.path.dirname(path) for path in paths}:
            (root / folder).mkdir(mode=0o700, exist_ok=True)
        self.sftp(*(("get", "-f", path, root / path) for path in paths))


def _whole_backups(files: dict[str, int]) -> set[str]:
    """Return the backups that have their manifest, which is sent last."""
    return {name for name, file in map(os.path.split, files) if file == MANIFEST and NAME.fullmatch(name)}


def update(host: Host, names: list[str], keep: int) -> Outcome:
    backups.names(host)  # Nothing may be written under a lost mount.
    credentials.keep_newer(host.backup_dir / RECORD, credentials.read(credentials.own_path(host)))
    sent, failures = {}, []
    for name in names:
        try:
            sent[name] = send(host, CopyHost.named(host, name), keep)
        except Failure as error:
            failures.append(str(error))
    if failures:
        raise Failure(" ".join(failures))
    lines = [f"{name} has a copy, with {size_in_words(size)} that is new." for name, size in sent.items()]
    return Outcome(any(sent.values()), "\n".join(lines))


def send(host: Host, copy: CopyHost, keep: int) -> int:
    """Bring a copy up to date, newest backup first, and return the bytes sent."""
    there, own = copy.files(), {}
    for name in backups.names(host):
        with suppress(Damaged):
            own[name] = backups.read(host.backup_dir / name)
    own = {name: backup for name, backup in own.items() if backup.public_key}
    # The copy ages by itself. If it mirrored this host, an emptied folder here would empty it too.
    cluster_of = backups.clusters_in(there) | backups.clusters(host)
    whole = {*own, *_whole_backups(there)}
    kept = whole - backups.expired(host, whole, cluster_of, keep)
    wanted = [own[name] for name in sorted(kept & own.keys(), reverse=True)]
    sizes = {
        path: (host.backup_dir / path).stat().st_size
        for backup in wanted
        for path in (*_own_files(backup), *backup.layers.values())
        if (host.backup_dir / path).exists()
    }
    missing = [path for path, size in sizes.items() if there.get(path) != size]
    # The database and the keys are small and cannot be made again, so they go even where the layers find no room.
    layers = [path for path in missing if path.startswith("layers-")]
    record = [RECORD] if (host.backup_dir / RECORD).exists() else []
    copy.put(host.backup_dir, [*record, *(path for path in missing if not path.startswith("layers-"))])
    old = {name for name in map(os.path.dirname, there) if cluster_of.get(name) == host.cluster_id} - kept
    _prune(host, copy, there, old, kept)
    needed = sum(sizes[path] for path in layers)
    if layers and needed > copy.free_bytes() - RESERVED_BYTES:
        raise Failure(
            f"{copy.name} has no room for {size_in_words(needed)} of image layers, so its copy lacks them. "
            "Free some space there, or change maintenance_copy_dir or maintenance_copy_hosts."
        )
    copy.put(host.backup_dir, layers)
    return sum(sizes[path] for path in missing)


def _own_files(backup: Backup) -> list[str]:
    return [f"{backup.folder.name}/{file}" for file in (*backup.manifest["files"], MANIFEST)]


def _prune(host: Host, copy: CopyHost, there: dict[str, int], old: set[str], kept: set[str]) -> None:
    """Remove the `old` backups from a copy, and the layers that none of the `kept` needs."""
    unneeded = [path for path in there if os.path.dirname(path) in old]
    # While any manifest cannot be read, no layer is known to be unneeded.
    with suppress(Failure):
        needed = {path for name in kept for path in _read_anywhere(host, copy, name).layers.values()}
        unneeded += [path for path in there if path.startswith("layers-") and path not in needed]
    copy.sftp(*(["rm", path] for path in unneeded), *(["-rmdir", name] for name in old))


def _read_anywhere(host: Host, copy: CopyHost, name: str) -> Backup:
    """Read a backup's manifest here or, if only the copy has it, from there."""
    with suppress(Damaged):
        return backups.read(host.backup_dir / name)
    with host.private_scratch() as scratch:
        copy.get(scratch, [f"{name}/{MANIFEST}"])
        return backups.read(scratch / name)


def fetch(host: Host, copies: list[CopyHost], name: str) -> None:
    """Get whatever this host lacks of a backup, from the copies. `latest` may be one that only a copy has."""
    own, listings = backups.names(host), {}
    for copy in copies:
        try:
            listings[copy] = copy.files()
        except Failure as error:
            raise Failure(f"{error} Mend that, or go on without it: --limit 'all,!{copy.name}'") from None
    available = sorted({*own, *(found for files in listings.values() for found in _whole_backups(files))})
    if not available:
        return
    if name == "latest":
        on_copies = backups.clusters_in(path for files in listings.values() for path in files)
        name = backups.latest(host, available, on_copies | backups.clusters(host))
    if name not in available:
        raise Failure(f"There is no backup {name}. Choose from: {', '.join(available)}.")
    for copy, files in listings.items():
        with host.private_scratch() as scratch:
            copy.sftp(["-get", RECORD, scratch / RECORD])
            credentials.keep_newer(host.backup_dir / RECORD, credentials.read(scratch / RECORD))
        if name in _whole_backups(files) and not _intact(host, name):
            copy.get(host.backup_dir, [path for path in files if os.path.dirname(path) == name])
    if backup := _intact(host, name):
        for copy, files in listings.items():
            layers = [path for path in backup.layers.values() if _size(host.backup_dir / path) < files.get(path, 0)]
            copy.get(host.backup_dir, layers)


def _intact(host: Host, name: str) -> Backup | None:
    with suppress(Damaged):
        return backups.read(host.backup_dir / name, verify=True)
    return None


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
