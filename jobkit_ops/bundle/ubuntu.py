"""Tells mmdebstrap of Ubuntu's archive and key, so that the building machine needs no package of Ubuntu's."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from jobkit_ops.bundle import download, mirrors
from jobkit_ops.bundle.pins import PINS
from jobkit_ops.system import OpsError, run

UBUNTU = PINS["ubuntu"]
INSTALLED_KEYRING = Path("/usr/share/keyrings/ubuntu-archive-keyring.gpg")
# buildx and a containerd of today are only among the updates.
POCKETS = ("", "-updates", "-security")


def sources(suite: str) -> list[str]:
    return [f"deb {_archive()} {suite}{pocket} main universe" for pocket in POCKETS]


def write_keyring(target: Path) -> None:
    """Write a keyring that holds only the pinned key."""
    url = f"{_archive()}/project/{INSTALLED_KEYRING.name}"
    with tempfile.TemporaryDirectory() as home:
        offered = Path(home, "offered")
        if INSTALLED_KEYRING.exists():
            shutil.copyfile(INSTALLED_KEYRING, offered)
        else:
            offered.write_bytes(download.small(url))
        gpg = ("gpg", "--homedir", home, "--batch", "--no-autostart")
        # What is no keyring is reported below, like one that lacks the key.
        with suppress(OpsError):
            run(*gpg, "--import", offered)
        run(*gpg, "--output", target, "--export", UBUNTU["key"])
    if not target.exists() or not target.stat().st_size:
        source = INSTALLED_KEYRING if INSTALLED_KEYRING.exists() else download.shown(url)
        raise OpsError(
            f"{source} lacks Ubuntu's key, {UBUNTU['key']}. Put a keyring that has it at {INSTALLED_KEYRING}."
        )


def _archive() -> str:
    return mirrors.url_of("ubuntu", UBUNTU["archive"])
