"""Which versions of Kubernetes, containerd and the bundle go together."""

import re
from collections.abc import Mapping
from typing import Any

from packaging.version import Version

Facts = Mapping[str, Any]
RELEASE = re.compile(r"\d+\.\d+\.\d+")
# From Kubernetes 1.38 the kubelet insists on the call RuntimeConfig, which containerd 1 lacks. CRI v1 came with 1.6.
OLDEST_CONTAINERD = (("1.38", "2.0"), ("1.0", "1.6"))
# Each has the packages from Docker's own repository that stand in for it.
ENGINES = {
    "containerd": "containerd.io",
    "runc": "containerd.io",
    "docker.io": "docker-ce",
    "docker-cli": "docker-ce-cli",
    "docker-buildx": "docker-buildx-plugin|docker-ce-cli",
}


def upgrade_obstacle(running: str, bundle: str) -> str:
    """Return why the control plane cannot go from `running` to the bundle's version, or nothing if it can."""
    old, new = Version(running), Version(bundle)
    both = f"The cluster runs Kubernetes {running}, and the bundle has {bundle}."
    if new < old:
        return f"{both} Kubernetes cannot be downgraded. Use a newer bundle."
    if (new.major, new.minor) > (old.major, old.minor + 1):
        return f"{both} Kubernetes moves one minor version at a time. Upgrade to {old.major}.{old.minor + 1} first."
    return ""


def containerd_obstacle(kubernetes: str, containerd: str) -> str:
    """Return why this containerd cannot serve this Kubernetes, or nothing if it can."""
    needed = next(least for since, least in OLDEST_CONTAINERD if Version(kubernetes).release >= Version(since).release)
    found = RELEASE.search(containerd)
    if found and Version(found[0]) < Version(needed):
        return f"Kubernetes {kubernetes.removeprefix('v')} needs containerd {needed} or newer, not {found[0]}."
    return ""


def host_obstacle(bundle: Facts, release: str, reported: str, is_replaced: bool) -> str:
    """Return why a host cannot run the bundle's Kubernetes. `reported` is what `containerd --version` prints."""
    bundled = bundle["packages"].get(release, {}).get("containerd", "")
    kubernetes = bundle["kubernetes"]
    if not (obstacle := containerd_obstacle(kubernetes, bundled if is_replaced or not reported else reported)):
        return ""
    if bundled and not containerd_obstacle(kubernetes, bundled) and "containerd.io" not in reported:
        return f"{obstacle} Run `jobkit cluster upgrade`, or remove containerd from a host that is not a node yet."
    return f"{obstacle} Upgrade containerd on this host, or build the bundle with an older --kubernetes."


def engine_packages(bundle: Facts, release: str) -> list[str]:
    """Ask bundled_packages for the engines at the bundle's versions, unless the host has Docker's own packages."""
    offered = bundle["packages"].get(release, {})
    return [f"{name}>={offered[name]}|{others}" for name, others in ENGINES.items() if name in offered]
