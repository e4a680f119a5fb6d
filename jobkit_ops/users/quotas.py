"""How much each user and each shared volume may hold."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from jobkit.model import Json
from jobkit_ops.users.settings import Findings, SharedVolume, User, quota_bytes

OWN_CLAIM = "jobkit-volume"


def plan(
    users: Iterable[User], folders: Mapping[str, SharedVolume], inventory: Mapping[str, object], findings: Findings
) -> Json:
    """Return the limits in bytes, by user and by shared volume's folder. 0 means none."""
    try:
        default = quota_bytes(inventory.get("default_quota") or 0)
    except ValueError as error:
        findings.problems.append(f"users_default_quota: {error}")
        default = 0
    by_user = {user.name: default if user.quota is None else user.quota for user in users}
    by_folder = {PurePosixPath(folder).name: volume.quota for folder, volume in folders.items()}
    if any([*by_user.values(), *by_folder.values()]) and not inventory.get("serves_files"):
        findings.problems.append(
            "Quotas work only where a host in the group `storage` serves the files. "
            "Take them out of the inventory, and set them on your own file server."
        )
    return {"users": by_user, "folders": by_folder, "default": default}


def by_folder(persistent_volumes: list[Json], quotas: Json, volumes_dir: str) -> dict[str, int]:
    """Return every limit by its folder's name. Former users' folders are left out, and so keep their limits."""
    limits = dict(quotas["folders"])
    for volume in persistent_volumes:
        claim = volume["spec"].get("claimRef", {})
        user = claim.get("namespace", "").removeprefix("user-")
        folder = PurePosixPath(volume["spec"].get("hostPath", {}).get("path", ""))
        is_own = claim.get("name") == OWN_CLAIM and volume["status"]["phase"] == "Bound"
        if is_own and user in quotas["users"] and str(folder.parent) == volumes_dir:
            limits[folder.name] = quotas["users"][user]
    return limits
