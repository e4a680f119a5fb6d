"""The key to the backups, which only the operator's machine keeps. The file is an identity file of age."""

import os
import re
from pathlib import Path

from pyrage import IdentityError, x25519

from jobkit.errors import JobkitError
from jobkit_ops.system import open_private, staged

PRIVATE_KEY = re.compile(rb"AGE-SECRET-KEY-1[0-9A-Z]+")
HEADER = "# Opens this cluster's backups. Without it they cannot be restored, so keep a copy somewhere safe.\n"


def private_keys(file: Path) -> list[str]:
    """Return the keys in the file, or none if there is no file."""
    try:
        keys = [str(x25519.Identity.from_str(found.decode())) for found in PRIVATE_KEY.findall(file.read_bytes())]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise JobkitError(f"The key to the backups cannot be read: {error}") from None
    except IdentityError:
        keys = []
    if not keys:
        raise JobkitError(f"{file} is damaged: it needs a whole line AGE-SECRET-KEY-1... Put your copy of it back.")
    return keys


def public_keys(file: Path) -> list[str]:
    return [str(x25519.Identity.from_str(key).to_public()) for key in private_keys(file)]


def check(file: Path, in_use: str) -> None:
    """Raise unless the file opens what is encrypted to the public key `in_use`."""
    if in_use not in (found := public_keys(file)):
        cause = f"{file} is another key" if found else f"There is no key at {file}"
        raise JobkitError(f"{cause}, and the backups are encrypted to {in_use}.")


def choose(file: Path, in_use: str, may_change: bool, dry_run: bool = False) -> tuple[str, bool]:
    """Return the public key for new backups, and whether it had to be made."""
    if in_use and not may_change:
        try:
            check(file, in_use)
        except JobkitError as error:
            raise JobkitError(
                f"{error} Copy backup.key from the machine that set the cluster up. If it is lost for good, so are "
                "the backups: start anew with `jobkit cluster up -e maintenance_new_backup_key=true`."
            ) from None
        return in_use, False
    if found := public_keys(file):
        return found[0], False
    identity = x25519.Identity.generate()
    if not dry_run:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with staged(file) as scratch, open_private(scratch, "w") as new:
            new.write(f"{HEADER}# public key: {identity.to_public()}\n{identity}\n")
            new.flush()
            os.fsync(new.fileno())
    return str(identity.to_public()), True
