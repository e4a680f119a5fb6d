"""Turns the inventory's users, groups and volumes into the values of charts/users."""

import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from jobkit.model import Json
from jobkit_ops.users import grouplist, quotas
from jobkit_ops.users.settings import Findings, Group, SharedVolume, User, did_you_mean, parse

DEFAULT = "default"
EVERY_CLUSTER = "*"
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
    limits = quotas.plan(users.values(), own_folders, inventory, findings)

    def groups_of(user: User) -> list[Group]:
        return [groups[name] for name in (*user.groups, default_group, DEFAULT) if name in groups]

    return {
        "problems": findings.problems,
        "warnings": findings.warnings,
        "users": {name: _grants(groups_of(user), volumes) for name, user in users.items()},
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


def _grants(groups: list[Group], volumes: Mapping[str, SharedVolume]) -> Json:
    """Return the union of the groups' rights."""

    def declared(names: Iterable[str]) -> list[str]:
        return sorted(volumes.keys() & set(names))

    granted = declared(name for group in groups for name in (*group.volumes, *group.read_only_volumes))
    writable = {name for group in groups for name in declared(group.volumes) if not volumes[name].read_only}
    clusters = sorted({DEFAULT, *(name for group in groups for name in group.virtual_clusters)})
    return {
        "virtualClusters": [EVERY_CLUSTER] if any(group.admin for group in groups) else clusters,
        "elastic": any(group.admin or group.elastic for group in groups),
        "volumes": granted,
        "readOnlyVolumes": [name for name in granted if name not in writable],
        "defaultVolumes": declared(name for group in groups for name in (group.volumes + group.read_only_volumes)[:1]),
    }
