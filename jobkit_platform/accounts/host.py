"""What the control host keeps of each user: a registry password, and an entry in the record of valid credentials."""

import hashlib
import json
import os
import secrets
import time
from pathlib import Path

from jobkit.model import Json

RECORD = "valid-credentials.json"


def _write(path: Path, text: str, mode: int) -> None:
    scratch = path.with_name(".new-account")
    scratch.touch(mode)
    scratch.write_text(text)
    os.chown(scratch, -1, path.parent.stat().st_gid)
    scratch.replace(path)


class ControlHost:
    def __init__(self, passwords: Path, record_folder: Path) -> None:
        self._passwords, self._record = passwords, record_folder / RECORD

    def password(self, name: str) -> str:
        if not (file := self._passwords / name).exists():
            _write(file, secrets.token_hex(24), 0o640)
        return file.read_text()

    def drop_password(self, name: str) -> None:
        (self._passwords / name).unlink(missing_ok=True)

    def record(self, name: str, entry: Json | None) -> None:
        """Keep the entry as the module credential_record would, so that a restore lets through just who is a user."""
        record = json.loads(self._record.read_text())
        users = {key: value for key, value in record["users"].items() if key != name}
        if entry:
            earlier = record["users"].get(name, {}).get("namespaces", [])
            users[name] = entry | {
                "password": hashlib.sha256(self.password(name).encode()).hexdigest(),
                "namespaces": sorted({*earlier, *entry["namespaces"]}),
            }
        if users != record["users"]:
            record = {"written": max(time.time(), record["written"] + 1), "users": users}
            _write(self._record, json.dumps(record, indent=1, sort_keys=True), 0o644)
