"""Official release binaries and images."""

import re
import shutil
import tarfile
from pathlib import Path

from jobkit_ops.bundle import download, mirrors, pull
from jobkit_ops.bundle.cache import built
from jobkit_ops.bundle.packages_source import NODE_PROGRAMS
from jobkit_ops.bundle.parts import Parts
from jobkit_ops.bundle.pins import PINS
from jobkit_ops.system import OpsError, run

UPSTREAM = PINS["upstream"]


def kubernetes(version: str) -> Parts:
    tag, helm, registry = _exact(version), UPSTREAM["helm"], UPSTREAM["registry"]
    parts = _program("helm", f"helm-v{helm}-linux-amd64.tar.gz", ".sha256sum", "linux-amd64/helm")
    # A control host of the RHEL family has no package of the registry.
    parts |= _program("distribution", f"v{registry}/registry_{registry}_linux_amd64.tar.gz", ".sha256", "registry")
    for name in NODE_PROGRAMS:
        parts |= _program("kubernetes", f"release/{tag}/bin/linux/amd64/{name}", ".sha256")
    # Each release of kubeadm knows the etcd, CoreDNS and pause that it was tested with.
    for reference in run(parts.programs["kubeadm"], "config", "images", "list", f"--kubernetes-version={tag}").split():
        # Earlier images of etcd 3.6 have no program that restores a backup.
        reference = re.sub(r"/etcd:3\.6\.[0-4]-\d+$", "/etcd:3.6.5-0", reference)
        parts |= pull.image(reference, name=Path(reference).name.partition(":")[0])
    return parts


def _exact(version: str) -> str:
    """Return the release's tag. A minor version means its newest patch."""
    if version.count(".") == 2:
        return f"v{version}"
    url = f"{mirrors.url_of('kubernetes')}/release/stable-{version}.txt"
    tag = download.small(url).decode(errors="replace").strip()
    if not re.fullmatch(rf"v{re.escape(version)}\.\d+", tag):
        raise OpsError(f"{download.shown(url)} names no release of {version}. Give an exact one, as in {version}.1.")
    return tag


def _program(site: str, path: str, checksum_suffix: str, member: str = "") -> Parts:
    fetched = download.published(f"{mirrors.url_of(site)}/{path}", checksum_suffix)
    name = Path(member or path).name

    def build(folder: Path) -> None:
        if member:
            with tarfile.open(fetched) as archive:
                content = archive.extractfile(member) if member in archive.getnames() else None
                if not content:
                    raise OpsError(f"{path} does not hold {member}. Check the mirror of {site}.")
                (folder / name).write_bytes(content.read())
        else:
            shutil.copyfile(fetched, folder / name)
        (folder / name).chmod(0o755)

    folder = built(f"upstream-{name}", fetched.name, build)
    return Parts(programs={name: folder / name}, downloads={f"{site}/{path}": fetched.name})
