"""Turns the inventory's users, groups and volumes into the values of charts/users."""

import posixpath
import time
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from jobkit.model import Json
from jobkit_ops.users import grouplist, quotas
from jobkit_ops.users.accounts import Account, Origin
from jobkit_ops.users.roster import DEFAULT, Roster
from jobkit_ops.users.settings import Findings, Group, SharedVolume, User, did_you_mean, parse

Named = TypeVar("Named", User, Group, SharedVolume)


def plan(inventory: Mapping[str, Any]) -> Json:
    """Return the grants for __users_inventory of roles/users. They mean nothing unless `problems` is empty."""
    findings = Findings()
    listed_users = _entries(User, "cluster_users", inventory["users"], findings)
    listed_volumes = _entries(SharedVolume, "users_volumes", inventory["volumes"], findings)
    own_groups = _entries(Group, "users_groups", inventory["groups"], findings)
    file = inventory["grouplist_file"]
    imported, default_group = (
        grouplist.read(Path(inventory["inventory_dir"], Path(file).expanduser()), findings) if file else ([], None)
    )
    # An entry that could not be read would also be reported as missing, wherever it is named.
    readable = not findings.problems
    users, volumes = _by_name(listed_users, findings), _by_name(listed_volumes, findings)
    groups = {DEFAULT: Group(name=DEFAULT)} | _by_name([*own_groups, *imported], findings)
    if readable:
        findings.problems += [text for where, user in listed_users for text in _unknown_groups(where, user, groups)]
        findings.problems += _unknown_volumes(own_groups, volumes, "")
        findings.warnings += _unknown_volumes(imported, volumes, " Until then it grants nothing.")
    if inventory["virtual_clusters"] is not None:
        findings.warnings += _unknown_clusters([*own_groups, *imported], inventory["virtual_clusters"])
    folder = inventory["volumes_dir"]
    findings.problems += [text for where, volume in listed_volumes for text in _misplaced(where, volume, folder)]
    own_folders = {_own_folder(v, folder): v for v in volumes.values() if not (v.path or v.source)}
    roster = Roster(
        users={name: user.groups for name, user in users.items()},
        groups=groups,
        common_groups=list(filter(None, (default_group, DEFAULT))),
        volumes={name: volume.read_only for name, volume in volumes.items()},
    )
    findings.problems += [
        f"Everyone is in the group {name}, so it cannot have portal_admin. Declare a group for the administrators."
        for name in roster.common_groups
        if groups[name].portal_admin
    ]
    _disagreements(roster, accounts := _accounts(inventory), findings)
    everyone = {name: roster.grants(name, accounts.get(name), time.time()) for name in (*users, *accounts)}
    granted = {name: grants for name, grants in everyone.items() if grants}
    limits = quotas.plan([users.get(name) or User(name=name) for name in granted], own_folders, inventory, findings)
    return {
        "problems": findings.problems,
        "warnings": findings.warnings,
        "users": granted,
        "roster": roster.model_dump(),
        "accounts": list(accounts),
        "volumes": {name: _source(volume, folder) for name, volume in volumes.items()},
        "folders_to_make": list(own_folders),
        "folders_to_find": [volume.path for volume in volumes.values() if volume.path],
        "quotas": limits,
    }


def _entries(model: type[Named], variable: str, given: object, findings: Findings) -> list[tuple[str, Named]]:
    """Return the list's valid entries, each with the words that say where it stands."""
    if not isinstance(given, list | None):
        findings.problems.append(f"{variable} must be a list, each item starting with `- name:`.")
        return []
    entries: list[tuple[str, Named]] = []
    for number, item in enumerate(given or [], 1):
        where = f"{variable}, item {number}"
        if not isinstance(item, dict):
            findings.problems.append(f"{where}: write it as `- name: {item}`.")
            continue
        entry, faults = parse(model, item)
        findings.problems += [f"{where}: {text}" for _, text in faults]
        entries += [(where, entry)] if entry else []
    return entries


def _by_name(entries: list[tuple[str, Named]], findings: Findings) -> dict[str, Named]:
    first: dict[str, str] = {}
    for where, entry in entries:
        if entry.name in first:
            findings.problems.append(f"{where}: {entry.name} is already declared ({first[entry.name]}). Keep one.")
        first.setdefault(entry.name, where)
    return {entry.name: entry for _, entry in entries}


def _unknown_groups(where: str, user: User, groups: Mapping[str, Group]) -> list[str]:
    return [
        f"{where}: {user.name} is in the group {name}, which does not exist."
        + (did_you_mean(name, groups) or " Declare it in users_groups.")
        for name in user.groups
        if name not in groups
    ]


def _unknown_volumes(groups: list[tuple[str, Group]], volumes: Mapping[str, SharedVolume], outcome: str) -> list[str]:
    return [
        f"{where}: {group.name} is granted the volume {name}, which does not exist."
        + (did_you_mean(name, volumes) or f" Declare it in users_volumes.{outcome}")
        for where, group in groups
        for name in (*group.volumes, *group.read_only_volumes)
        if name not in volumes
    ]


def _unknown_clusters(groups: list[tuple[str, Group]], clusters: list[str]) -> list[str]:
    return [
        f"{where}: {group.name} is granted the virtual cluster {name}, which does not exist."
        + (did_you_mean(name, clusters) or f" There are: {', '.join(clusters)}.")
        for where, group in groups
        for name in group.virtual_clusters
        if name not in (*clusters, DEFAULT)
    ]


def _misplaced(where: str, volume: SharedVolume, folder: str) -> list[str]:
    if not (volume.path or volume.source or folder):
        return [f"{where}: there is no shared mount to make {volume.name} on. Give it a path or a source."]
    if volume.path:
        path = PurePosixPath("/", posixpath.normpath(volume.path).lstrip("/"))
        if PurePosixPath(folder or "/").is_relative_to(path):
            return [f"{where}: {volume.path} holds every user's own files. Choose a folder beside {folder or 'them'}."]
    return []


def _own_folder(volume: SharedVolume, folder: str) -> str:
    return f"{folder}/shared-{volume.name}"


def _source(volume: SharedVolume, folder: str) -> Json:
    # `Directory` makes a host that has lost the mount refuse the pod, not write to its own disk.
    path = posixpath.normpath(volume.path or _own_folder(volume, folder))
    return volume.source or {"hostPath": {"path": path, "type": "Directory"}}


def _accounts(inventory: Mapping[str, Any]) -> dict[str, Account]:
    """Return the accounts as they will be once `jobkit cluster reuse-name` has had its way.

    A new user counts only once they have been set up, since until then their name may turn out to be someone else's.
    """
    stored = map(Account.from_json, inventory.get("accounts", []))
    accounts = {it.name: it for it in stored if it.status.namespace or it.spec.origin == Origin.INVENTORY}
    for name in accounts.keys() & set(inventory.get("same_person", [])):
        accounts[name].spec.origin, accounts[name].spec.removed_by = Origin.INVENTORY, ""
    return {name: account for name, account in accounts.items() if name not in inventory.get("new_person", [])}


def _disagreements(roster: Roster, accounts: Mapping[str, Account], findings: Findings) -> None:
    for account in (accounts[name] for name in roster.users if name in accounts):
        name, identity = account.name, account.spec.identity
        if account.spec.origin != Origin.INVENTORY:
            how = f"signed in as {identity.login}" if identity else "was added in the portal"
            groups = ", ".join(account.spec.groups)
            findings.problems.append(
                f"cluster_users has {name}, which is also the name of someone who {how}. If that is the same person, "
                f"run `jobkit cluster reuse-name {name} --same-person`. Otherwise choose another name."
                + (f" Their groups in the portal are {groups}: list those." if groups else "")
            )
        elif why := roster.why_removed(account):
            findings.warnings.append(
                f"{name} is in cluster_users, and has no access. {why} Take the name out of the inventory, or give "
                "the access back on the portal's page Users."
            )
