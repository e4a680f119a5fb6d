"""Who has which rights, by the inventory and the accounts together.

The playbook and the program that sets up accounts both go by this, so neither undoes what the other has done.
"""

from collections.abc import Collection, Iterable

from pydantic import BaseModel

from jobkit.model import Json
from jobkit_ops.users.accounts import Access, Account, Origin
from jobkit_ops.users.settings import Group

DEFAULT = "default"
EVERY_CLUSTER = "*"
# The users' chart publishes the roster in a ConfigMap of this name.
CONFIG_MAP = "jobkit-roster"


class Roster(BaseModel):
    """All that the inventory says of rights."""

    users: dict[str, list[str]]
    groups: dict[str, Group]
    common_groups: list[str]
    # For each shared volume, this says whether it is read-only.
    volumes: dict[str, bool]
    # Files or images of an earlier install are kept under these names.
    reserved: list[str] = []

    def mapped(self, external: Collection[str]) -> list[str]:
        """Return our groups for a person's groups in the directory."""
        theirs = set(map(_comparable, external))
        return [name for name, group in self.groups.items() if theirs & set(map(_comparable, group.external_names))]

    def assignable(self) -> list[str]:
        """Return the groups that an administrator may give. Only the operator makes administrators."""
        return [name for name, it in self.groups.items() if not it.portal_admin and name not in self.common_groups]

    def access(self, name: str, account: Account | None, now: float) -> Access:
        if not account:
            return Access.ACTIVE if name in self.users else Access.REMOVED
        if self.why_removed(account):
            return Access.REMOVED
        identity = account.spec.identity
        return Access.LOCKED if identity and now > identity.valid_until else Access.ACTIVE

    def why_removed(self, account: Account) -> str:
        spec, identity = account.spec, account.spec.identity
        if spec.origin == Origin.INVENTORY and account.name not in self.users:
            return "The inventory no longer lists this user."
        if spec.removed_by:
            return f"This user was removed by {spec.removed_by}."
        if identity and identity.gone:
            return "The directory has deleted or disabled this user."
        if spec.origin == Origin.DIRECTORY and not (identity and self.mapped(identity.groups)):
            return "None of this user's groups in the directory gives access."
        return ""

    def groups_of(self, name: str, account: Account | None) -> list[str]:
        names = list(self.users.get(name, []))
        if account:
            given = account.spec.groups if account.spec.origin == Origin.PORTAL else []
            names += (group for group in given if group in self.assignable())
            names += self.mapped(account.spec.identity.groups if account.spec.identity else [])
        return [group for group in dict.fromkeys([*names, *self.common_groups]) if group in self.groups]

    def grants(self, name: str, account: Account | None, now: float) -> Json | None:
        """Return the user's entry in the values of charts/users, which is the union of their groups' rights."""
        if (access := self.access(name, account, now)) == Access.REMOVED:
            return None
        groups = [self.groups[group] for group in self.groups_of(name, account)]

        def declared(names: Iterable[str]) -> list[str]:
            return sorted(self.volumes.keys() & set(names))

        granted = declared(name for group in groups for name in (*group.volumes, *group.read_only_volumes))
        writable = {name for group in groups for name in declared(group.volumes) if not self.volumes[name]}
        clusters = sorted({DEFAULT, *(name for group in groups for name in group.virtual_clusters)})
        grants = {
            "virtualClusters": [EVERY_CLUSTER] if any(group.admin for group in groups) else clusters,
            "elastic": any(group.admin or group.elastic for group in groups),
            "volumes": granted,
            "readOnlyVolumes": [name for name in granted if name not in writable],
            "defaultVolumes": declared(name for it in groups for name in (it.volumes + it.read_only_volumes)[:1]),
        }
        if access == Access.LOCKED:
            return grants | {"locked": True}
        return grants | ({"administrator": True} if any(group.portal_admin for group in groups) else {})


def _comparable(name: str) -> str:
    """Letter case matters, as it does for OpenPAI, except in an LDAP group's full name and in a mail address."""
    return name.lower() if ("=" in name and "," in name) or name.startswith(("email:", "domain:")) else name
