"""What differs between operating systems, from the variable files in roles/cluster/systems."""

from fnmatch import fnmatch
from functools import cache
from typing import Any

import yaml

from jobkit_ops import ROOT

FOLDER = ROOT / "roles/cluster/systems"
REFERENCE = "debian-13"


@cache
def _files() -> dict[str, dict[str, Any]]:
    return {path.stem: yaml.safe_load(path.read_text()) for path in sorted(FOLDER.glob("*.yml"))}


def settings(release: str) -> dict[str, Any] | None:
    """Return a system's settings, or None if the roles do not know it."""
    for own in _files().values():
        if any(fnmatch(release, pattern) for pattern in own["releases"]):
            return _files()[REFERENCE] | own
    return None


def refusal(release: str) -> str:
    """Return why the roles cannot install on this system, or nothing if they can."""
    if settings(release):
        return ""
    known = ", ".join(pattern.removesuffix(".*") for own in _files().values() for pattern in own["releases"])
    if fnmatch(release, "centos-7*") or fnmatch(release, "rhel-7*"):
        return (
            f"It runs {release}, which has had no security fixes since June 2024. Its 3.10 kernel is too old for "
            f"this Kubernetes, and its Python for Ansible. Reinstall it with one of {known}."
        )
    return f"It runs {release}, and the roles know only {known}. Add a file to roles/cluster/systems, or reinstall."


def package_names(names: list[str], release: str) -> list[str]:
    """Translate Debian's package names for this system. Alternatives, written A|B, are looked up by the first."""
    own = (settings(release) or _files()[REFERENCE])["package_names"]
    return [found for name in names for found in own.get(name.partition("|")[0], [name])]
