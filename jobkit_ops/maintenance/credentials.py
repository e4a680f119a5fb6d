"""Keeps a restore from bringing back credentials that were revoked after the backup.

Role users records which credentials are valid, outside the database. A restore lets only those through, and does so
before the API server or the registry reads anything. Role users then issues what is missing.
"""

from __future__ import annotations

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .etcd import Database
from .host import Host, new_file

RECORD = "valid-credentials.json"
REGISTRY_ADMINISTRATOR = "_admin"
# No record says which of the portal's sessions and logins were revoked after a backup, so none comes back.
SIGN_IN = re.compile(r"/registry/secrets/(jobkit-portal/(?!refresh-)|user-[^/]+/jobkit-(login|link)-)")


@dataclass(frozen=True)
class Record:
    written: float
    users: dict[str, dict[str, Any]]
    """Each user has the uid of their `account`, their `password`'s checksum, and the uids of their `namespaces`."""

    def has_password(self, name: str, password: bytes) -> bool:
        expected = self.users.get(name, {}).get("password")
        return name == REGISTRY_ADMINISTRATOR or hashlib.sha256(password).hexdigest() == expected

    def revoke_others(self, database: Database) -> str:
        """Delete the accounts that are not on record. A token is void without the account that it names."""
        renewed, former = [], []
        for key in filter(SIGN_IN.match, database.names("/registry/secrets/")):
            database.delete(key)
        for key, namespace in sorted(database.read("/registry/namespaces/user-").items()):
            name = key.removeprefix("/registry/namespaces/user-")
            place, user = f"user-{name}/jobkit-user", self.users.get(name, {})
            # The objects are stored as protocol buffers, in which a uid stands as plain text.
            account = database.read(f"/registry/serviceaccounts/{place}").get(f"/registry/serviceaccounts/{place}")
            if not account or (user and user["account"].encode() in account):
                continue
            kinds = ["serviceaccounts", "secrets"]
            if self._is_same_person(name, namespace):
                renewed.append(name)
            else:
                # This is how role users knows a former user, whose things it hands to nobody unasked.
                kinds.append("rolebindings")
                former.append(name)
            for kind in kinds:
                database.delete(f"/registry/{kind}/{place}")
        lines = [f"New credentials: {', '.join(renewed)}. Hand out their kubeconfigs again."] if renewed else []
        lines += [f"Removed since the backup, and still locked out: {', '.join(former)}."] if former else []
        return "\n".join(lines) or "Every kubeconfig in the backup is still valid."

    def _is_same_person(self, name: str, namespace: bytes) -> bool:
        if name not in self.users:
            return not (self.written or self.users)  # With no record at all, nobody is known to have left.
        uids = self.users[name].get("namespaces")
        return uids is None or any(uid.encode() in namespace for uid in uids)


def read(path: Path) -> Record:
    with suppress(OSError, ValueError, TypeError):
        return Record(**json.loads(path.read_text()))
    return Record(0, {})


def keep_newer(path: Path, record: Record) -> None:
    if record.written > read(path).written:
        with new_file(path) as file:
            file.write(json.dumps({"written": record.written, "users": record.users}).encode())


def own_path(host: Host) -> Path:
    return host.root / "var/lib/jobkit" / RECORD


def adopt_newest(host: Host, operators: dict[str, Any]) -> Record:
    """Return the newest of the operator's record, this host's and the one beside the backups, and keep it here."""
    records = (Record(**operators), read(own_path(host)), read(host.backup_dir / RECORD))
    newest = max(records, key=lambda record: record.written)
    keep_newer(own_path(host), newest)
    return newest
