"""A host's HTTP proxy must not be asked for what is inside the cluster."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Network

# kubeadm and Helm read this file. A container engine's own settings concern only the registry.
LOGIN = "/etc/environment"


def problems(exemptions: Mapping[str, str], registry: str, others: Sequence[str]) -> Iterator[str]:
    """`exemptions` has the no_proxy of each place on the host that sets a proxy."""
    for place, no_proxy in exemptions.items():
        entries = [re.sub(r":\d+$", "", entry.strip().lower()) for entry in no_proxy.split(",")]
        inside = [registry, *others] if place == LOGIN else [registry]
        if missing := [target for target in inside if not any(_covers(entry, target) for entry in entries)]:
            yield f"{place} sets a proxy, which cannot reach the cluster. Add {','.join(missing)} to its no_proxy."


def _covers(entry: str, target: str) -> bool:
    """Say whether an entry of no_proxy exempts the target, by the rules of Go, which Kubernetes is written in."""
    with suppress(ValueError):
        return IPv4Network(target).subnet_of(IPv4Network(entry, strict=False))
    return entry in ("*", target) or (bool(entry) and target.endswith("." + entry.lstrip("*.")))
