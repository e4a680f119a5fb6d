"""Which Kubernetes versions may follow which."""

import re


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def upgrade_obstacle(running: str, bundle: str) -> str:
    """Why the control plane cannot go from `running` to the bundle's version. Empty if it can."""
    old, new = _numbers(running), _numbers(bundle)
    both = f"The cluster runs Kubernetes {running}, and the bundle has {bundle}."
    if new < old:
        return f"{both} Kubernetes cannot be downgraded. Use a newer bundle."
    if new[:2] > (old[0], old[1] + 1):
        return f"{both} Kubernetes moves one minor version at a time. Upgrade to {old[0]}.{old[1] + 1} first."
    return ""
