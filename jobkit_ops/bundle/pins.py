"""The wanted versions (pins.toml) and the exact files that they resolved to (pins.lock.json)."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

PINS: dict[str, Any] = tomllib.loads(Path(__file__).with_name("pins.toml").read_text())
LOCK_FILE = Path(__file__).with_name("pins.lock.json")


def locked_files(source: str, name: str) -> dict[str, str]:
    """Return the SHA-256 of each locked file or requirement."""
    files: dict[str, str] = json.loads(LOCK_FILE.read_text())[source][name]
    return files


def cache_dir() -> Path:
    """Return the folder of downloads and built layers, which all checkouts of one user share."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("JOBKIT_CACHE") or base / "jobkit")
