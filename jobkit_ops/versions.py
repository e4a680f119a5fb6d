"""Which Kubernetes versions may follow which."""

from packaging.version import Version


def upgrade_obstacle(running: str, bundle: str) -> str:
    """Return why the control plane cannot go from `running` to the bundle's version, or nothing if it can."""
    old, new = Version(running), Version(bundle)
    both = f"The cluster runs Kubernetes {running}, and the bundle has {bundle}."
    if new < old:
        return f"{both} Kubernetes cannot be downgraded. Use a newer bundle."
    if (new.major, new.minor) > (old.major, old.minor + 1):
        return f"{both} Kubernetes moves one minor version at a time. Upgrade to {old.major}.{old.minor + 1} first."
    return ""
