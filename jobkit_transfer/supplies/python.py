"""Holds what `probe` has found out about an image's Python."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

# These are the minor versions of glibc that uv has a platform for.
MANYLINUX = (17, 28, *range(31, 41))


@dataclass(frozen=True)
class Installed:
    version: Version
    requires: list[Requirement]


@dataclass(frozen=True)
class ImagePython:
    executable: str
    version: str
    implementation: str
    glibc: int | None
    """This is the minor version, or None for musl."""
    sites: list[str]
    """These folders hold its packages. The first one tells this Python from any other."""
    search_path: str
    distributions: list[tuple[str, str, list[str]]]
    """Each is a name, a version and its requirements. They are in the order in which Python finds them."""

    @property
    def platform(self) -> str:
        """This is the platform as uv names it."""
        if self.glibc is None:
            return "x86_64-unknown-linux-musl"
        return f"x86_64-manylinux_2_{max(minor for minor in MANYLINUX if minor <= max(self.glibc, MANYLINUX[0]))}"

    @cached_property
    def installed(self) -> dict[str, Installed]:
        found: dict[str, Installed] = {}
        for name, version, requires in self.distributions:
            with suppress(ValueError):
                package = Installed(Version(version), list(_readable(requires)))
                found.setdefault(canonicalize_name(name, validate=True), package)
        return found

    def applies(self, requirement: Requirement) -> bool:
        """Return whether the requirement holds in the image when no extra is asked for."""
        markers = {
            "python_version": self.version.rpartition(".")[0],
            "python_full_version": self.version,
            "implementation_version": self.version,
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": "x86_64",
            "extra": "",
        }
        try:
            return not requirement.marker or requirement.marker.evaluate(markers)
        except ValueError:
            return False

    def satisfies(self, requirement: Requirement) -> bool:
        own = self.installed.get(canonicalize_name(requirement.name))
        return own is not None and requirement.specifier.contains(own.version, prereleases=True)


def _readable(requires: list[str]) -> Iterator[Requirement]:
    for text in requires:
        with suppress(ValueError):
            if not (requirement := Requirement(text)).url:
                yield requirement
