"""A Debian root for images, and a package repository for hosts that have no internet."""

import inspect
import json
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jobkit_ops.bundle import mirrors, ubuntu
from jobkit_ops.bundle.cache import built
from jobkit_ops.bundle.pins import PINS
from jobkit_ops.system import OpsError, run, sha256

DEBIAN = PINS["debian"]
RELEASES: dict[str, dict[str, Any]] = DEBIAN["releases"]
# Images are made of this release, and a bundle is for its hosts unless others are named.
DEFAULT_RELEASE: str = DEBIAN["release"]
HOST_GROUPS = ("hosts", "lab")
NO_DOCUMENTATION = ("--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*")


def gathered(release: str = DEFAULT_RELEASE) -> Path:
    """Return a folder with base.tar, which is a minimal root, and packages/, which is a flat apt repository.

    The repository holds every dependency down to libc, so it serves a host of any point release.
    """
    all_groups = [name for name, value in DEBIAN.items() if isinstance(value, list)]
    groups = all_groups if release == DEFAULT_RELEASE else HOST_GROUPS
    wanted = sorted({name for group in groups for name in DEBIAN[group]} - set(RELEASES[release].get("lacks", [])))
    recipe = inspect.getsource(_gather), inspect.getsource(write_root), inspect.getsource(write_index)
    inputs = [RELEASES[release], wanted, *recipe]
    return built(release, inputs, lambda folder: _gather(folder, release, " ".join(wanted)))


def _gather(folder: Path, release: str, wanted: str) -> None:
    packages, pins = folder / "packages", RELEASES[release]
    packages.mkdir(parents=True)
    download = (
        "apt-get clean && apt-get install --yes --download-only --reinstall --no-install-recommends "
        f"$(dpkg-query --show --showformat='${{Package}} ') {wanted}"
    )
    hooks = (
        f'chroot "$1" sh -c {shlex.quote(download)}',
        'rm -r "$1"/var/cache/apt/archives/partial "$1"/var/cache/apt/archives/lock',
        f"sync-out /var/cache/apt/archives {shlex.quote(str(packages))}",
    )
    write_root(folder / "base.tar", release=release, hooks=hooks)
    versions = write_index(folder)
    for name, pinned in pins.get("versions", {}).items():
        if not versions[name].startswith(pinned):
            raise OpsError(f"{release} now has {name} {versions[name]}, not {pinned}. Update pins.toml and retest.")


def write_root(
    archive: Path, packages: Sequence[str] = (), release: str = DEFAULT_RELEASE, hooks: Sequence[str] = ()
) -> None:
    """Write a minimal root with these packages, as a tar file."""
    suite = RELEASES[release]["suite"]
    cleaning = (
        'rm -f "$1"/etc/resolv.conf "$1"/etc/hostname',
        'sed -i "s,//[^/]*@,//," "$1"/etc/apt/sources.list',  # a mirror's password
    )
    options = [
        "--variant=apt",
        f"--include={','.join(['ca-certificates', *packages])}",
        *NO_DOCUMENTATION,
        '--aptopt=Acquire::Retries "3"',
        *(f"--customize-hook={hook}" for hook in (*hooks, *cleaning)),
    ]
    if not is_ubuntu(release):
        run("mmdebstrap", *options, suite, archive, *filter(None, [mirrors.url_of("debian")]))
        return
    with tempfile.TemporaryDirectory() as keys:
        Path(keys).chmod(0o755)  # apt checks signatures as a user of its own.
        ubuntu.write_keyring(keyring := Path(keys, "ubuntu.gpg"))
        keyring.chmod(0o644)
        run("mmdebstrap", *options, f"--keyring={keys}", suite, archive, *ubuntu.sources(suite))


def is_ubuntu(release: str) -> bool:
    return release.startswith("ubuntu-")


def versions_in(folder: Path) -> dict[str, str]:
    versions: dict[str, str] = json.loads((folder / "versions.json").read_text())
    return versions


def write_index(folder: Path) -> dict[str, str]:
    """Make the folder's packages/ an apt repository, and list it in versions.json."""
    packages, versions, stanzas = folder / "packages", {}, []
    for download in sorted(packages.glob("*.deb")):
        # apt writes an epoch as %3a, which it would then decode when it reads this repository.
        deb = download.rename(download.with_name(download.name.replace("%3a", ".")))
        control = run("dpkg-deb", "--field", deb)
        fields = dict(line.split(": ", 1) for line in control.splitlines() if line.startswith(("Pa", "Ve")))
        versions[fields["Package"]] = fields["Version"]
        stanzas.append(f"{control}Filename: ./{deb.name}\nSize: {deb.stat().st_size}\nSHA256: {sha256(deb)}\n")
    (packages / "Packages").write_text("\n".join(stanzas))
    (folder / "versions.json").write_text(json.dumps(versions))
    return versions


def unpack(folder: Path, group: str, root: Path) -> None:
    """Unpack one group's files, without running the packages' scripts."""
    root.mkdir(parents=True, exist_ok=True)
    for name in DEBIAN[group]:
        (deb,) = (folder / "packages").glob(f"{name}_*.deb")
        run("dpkg-deb", "--extract", deb, root)
