"""Reads `init --hosts-file`: a plain list of hosts, or an Ansible inventory, which Ansible's own plugins parse."""

import re
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jobkit.errors import JobkitError
from jobkit.text import read_text
from jobkit_ops.cluster.inventory import Server, parse_server

# A list has no sections, mappings or ranges, and no variable such as ansible_host follows one of its hosts.
INVENTORY = re.compile(r"[\[:{]|^\s*;|\S[^\S\n]+\w*_\w*=", re.MULTILINE)
YAML_START = re.compile(r"\s*(---|\{|[^\s\[;=]+\s*:(\s|$))")
# These variables say how SSH reaches a host. Passwords are left out, since an inventory is often kept in git.
LOGIN = re.compile(r"ansible_(user|port|become_(method|user)|(ssh_)?private_key_file|ssh_(user|port|\w*args))")
OUR_GROUPS = ("control", "workers", "storage")


@dataclass(frozen=True)
class HostsFile:
    servers: list[Server] = field(default_factory=list)
    """The control host comes first."""
    names_control: bool = False
    control_runs_jobs: bool = False
    storage: Server | None = None
    ssh_user: str | None = None
    unused: list[str] = field(default_factory=list)
    """The groups and variables that have no place in the new inventory."""


def read(path: Path, ssh_user: str | None) -> HostsFile:
    """Return the hosts in a file. `ssh_user` replaces the users that the file names."""
    if "\0" in (text := read_text(path)):
        raise JobkitError(f"{path} is not a text file. List the hosts in one, each on a line, as NAME=ADDRESS.")
    lines = [line.partition("#")[0] for line in text.splitlines()]
    if INVENTORY.search(content := "\n".join(lines)):
        return _from_inventory(path, _parse(path, text, "yaml" if YAML_START.match(content) else "ini"), ssh_user)
    words = [(f"{path}:{number}", word) for number, line in enumerate(lines, 1) for word in line.split()]
    return HostsFile([_server(place, word) for place, word in words])


def _server(place: str, text: str) -> Server:
    try:
        return parse_server(text)
    except JobkitError as error:
        raise JobkitError(f"{place}: {error}") from None


def _parse(path: Path, text: str, plugin: str) -> list[Any]:
    """Return Ansible's hosts, in the file's order."""
    # Ansible is slow to import, and no other verb needs it in this process.
    from ansible.errors import AnsibleError
    from ansible.inventory.data import InventoryData
    from ansible.parsing.dataloader import DataLoader
    from ansible.plugins.loader import inventory_loader

    inventory = InventoryData()
    # Ansible reads only UTF-8, and only from a file.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as copy:
        copy.write(text)
        copy.flush()
        try:
            inventory_loader.get(plugin).parse(inventory, DataLoader(), copy.name)
            inventory.reconcile_inventory()
        except AnsibleError as error:
            cause = str(error).replace(copy.name, str(path))
            raise JobkitError(
                f"{path} is not an inventory that Ansible can read as {plugin.upper()}: {cause}"
            ) from None
    if not inventory.hosts:
        raise JobkitError(f"{path} names no host. In YAML they go under a group's `hosts:`, each followed by a colon.")
    return list(inventory.hosts.values())


def _from_inventory(path: Path, hosts: list[Any], ssh_user: str | None) -> HostsFile:
    from ansible.inventory.helpers import get_group_vars

    settings = {host.name: get_group_vars(host.get_groups()) | host.vars for host in hosts}
    groups = {host.name: {group.name for group in host.get_groups()} for host in hosts}
    control, workers, storage = ([name for name in groups if group in groups[name]] for group in OUR_GROUPS)
    for group, members in (("control", control), ("storage", storage)):
        if len(members) > 1:
            raise JobkitError(f"{path}: the group {group} has {len(members)} hosts, and a cluster has one. Keep one.")
    logins = Counter(given.get("ansible_user") for given in settings.values())
    # A host that names no user must not get another host's.
    usual = ssh_user or (None if None in logins else logins.most_common(1)[0][0])
    servers = {name: _inventory_server(path, name, given, usual, bool(ssh_user)) for name, given in settings.items()}
    only_storage = set(storage) - {*control, *workers}
    nodes = dict.fromkeys(name for name in (*control, *servers) if name not in only_storage)
    read = {"ansible_host", "ansible_ssh_host", "cluster_address", "inventory_file", "inventory_dir"}
    variables = {name for given in settings.values() for name in given if not LOGIN.fullmatch(name)} - read
    return HostsFile(
        servers=[servers[name] for name in nodes],
        names_control=bool(control),
        control_runs_jobs=bool(set(control) & set(workers)),
        storage=servers[storage[0]] if storage else None,
        ssh_user=str(usual) if usual else None,
        unused=sorted(variables | set().union(*groups.values()) - {*OUR_GROUPS, "all", "ungrouped"}),
    )


def _inventory_server(path: Path, name: str, given: dict[str, Any], usual_user: str | None, forced: bool) -> Server:
    target = given.get("ansible_host") or given.get("ansible_ssh_host")
    address = given.get("cluster_address") or target
    server = _server(f"{path}, host {name}", f"{name.lower()}={address}" if address else name)
    login = {key: value for key, value in given.items() if LOGIN.fullmatch(key)}
    if not re.fullmatch(r"[^\s#;]+", user := str(login.get("ansible_user", "root"))) and not forced:
        raise JobkitError(f"{path}: {user!r} cannot be ansible_user. Write only a name, with any comment above it.")
    if forced or login.get("ansible_user") == usual_user:
        login.pop("ansible_user", None)
    if forced:
        login.pop("ansible_ssh_user", None)
    return replace(server, ssh_target=str(target or name), login=login)
