"""A Debian root for images, and a package repository for hosts that have no internet."""

import json
import shlex
from pathlib import Path

from jobkit_ops.bundle.pins import PINS
from jobkit_ops.system import OpsError, run, sha256

DEBIAN = PINS["debian"]
PACKAGE_GROUPS = ("hosts", "lab", "etcd", "iptables", "supervisor")
NO_DOCUMENTATION = ("--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*")


def gather(folder: Path) -> None:
    """Fill `folder` with base.tar, a minimal root, and packages/, a flat apt repository.

    The repository holds every dependency down to libc, so it serves a host of any point release.
    """
    packages = folder / "packages"
    packages.mkdir(parents=True)
    wanted = " ".join(sorted({name for group in PACKAGE_GROUPS for name in DEBIAN[group]}))
    download = (
        "apt-get clean && apt-get install --yes --download-only --reinstall --no-install-recommends "
        f"$(dpkg-query --show --showformat='${{Package}} ') {wanted}"
    )
    run(
        "mmdebstrap",
        "--variant=apt",
        "--include=ca-certificates",
        *NO_DOCUMENTATION,
        '--aptopt=Acquire::Retries "3"',
        f'--customize-hook=chroot "$1" sh -c {shlex.quote(download)}',
        '--customize-hook=rm -r "$1"/var/cache/apt/archives/partial "$1"/var/cache/apt/archives/lock',
        f"--customize-hook=sync-out /var/cache/apt/archives {shlex.quote(str(packages))}",
        '--customize-hook=rm -f "$1"/etc/resolv.conf "$1"/etc/hostname',
        DEBIAN["suite"],
        folder / "base.tar",
    )
    versions = _write_index(packages)
    for name, pinned in DEBIAN["versions"].items():
        if not versions[name].startswith(pinned):
            raise OpsError(f"Debian now has {name} {versions[name]}, not {pinned}. Update pins.toml and retest.")
    (folder / "versions.json").write_text(json.dumps(versions))


def _write_index(packages: Path) -> dict[str, str]:
    versions, stanzas = {}, []
    for download in sorted(packages.glob("*.deb")):
        # apt writes an epoch as %3a, which it would then decode when it reads this repository.
        deb = download.rename(download.with_name(download.name.replace("%3a", ".")))
        control = run("dpkg-deb", "--field", deb)
        fields = dict(line.split(": ", 1) for line in control.splitlines() if line.startswith(("Pa", "Ve")))
        versions[fields["Package"]] = fields["Version"]
        stanzas.append(f"{control}Filename: ./{deb.name}\nSize: {deb.stat().st_size}\nSHA256: {sha256(deb)}\n")
    (packages / "Packages").write_text("\n".join(stanzas))
    return versions


def unpack(gathered: Path, group: str, root: Path) -> None:
    """Unpack one group's files, without running the packages' scripts."""
    root.mkdir(parents=True, exist_ok=True)
    for name in DEBIAN[group]:
        (deb,) = (gathered / "packages").glob(f"{name}_*.deb")
        run("dpkg-deb", "--extract", deb, root)
