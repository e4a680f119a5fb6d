"""Debian's Prometheus. It is only unpacked, since installing it would start a server on this machine."""

from jobkit_ops.bundle.cache import built
from tests.support import run


def _unpack(folder):
    run("apt-get", "update", "-qq", check=False)
    # From Debian 13 on, promtool is a package of its own.
    for package in ("prometheus", "promtool"):
        run("apt-get", "download", package, cwd=folder, check=package == "prometheus")
    for archive in folder.glob("*.deb"):
        run("dpkg", "--extract", archive, folder)
        archive.unlink()


def program(name):
    return built("prometheus-package", [], _unpack) / "usr/bin" / name
