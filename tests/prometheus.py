"""Debian's Prometheus cannot find pods, and conda-forge's has no promtool."""

from jobkit_ops.bundle import packages_source
from jobkit_ops.bundle.cache import built
from tests.support import run


def _unpack(folder):
    """Installing the package would start a server on this machine."""
    run("apt-get", "update", "-qq", check=False)
    # From Debian 13 on, promtool is a package of its own.
    for package in ("prometheus", "promtool"):
        run("apt-get", "download", package, cwd=folder, check=package == "prometheus")
    for archive in folder.glob("*.deb"):
        run("dpkg", "--extract", archive, folder)
        archive.unlink()


def promtool():
    return built("promtool", [], _unpack) / "usr/bin/promtool"


def server():
    return packages_source.programs("prometheus", ("prometheus",)) / "prometheus"
