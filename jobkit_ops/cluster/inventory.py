"""Writes a new inventory from a list of hosts."""

import ipaddress
import json
import shutil
import socket
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml import YAML
from yaml import safe_dump

from jobkit.errors import JobkitError
from jobkit_ops import FROM_WHEEL, ROOT
from jobkit_ops.preflight import NODE_NAME
from jobkit_ops.users import USER_NAME

SETTINGS = "group_vars/all/main.yml"
YAML_WORDS = ("yes", "no", "on", "off", "true", "false", "null")
HOSTS = """---
# A host's name becomes its node's name. All hosts must be on one layer-2 network.
# SSH goes to ansible_host. cluster_address, where it is given, is how the other hosts reach this one.

# Runs Kubernetes' control plane, the registry and the scheduler. Exactly one host.
control:
  hosts:
{control}
# Run jobs. To add one later, list it here and run: jobkit cluster add-node NAME
workers:
  hosts:
{workers}"""
STORAGE = """
# Runs the NFS server for users' files and the backups. On a host of its own, the files outlive the control host.
# To use a server or a mount that exists already, delete this group and see group_vars/all/main.yml.
storage:
  hosts:
{storage}"""


@dataclass(frozen=True)
class Server:
    name: str
    ssh_target: str
    address: str
    login: dict[str, object] = field(default_factory=dict, compare=False)
    """More of Ansible's variables that say how SSH reaches it."""

    def mention(self) -> str:
        """Return the host's line in a group, for when an earlier group has given its address."""
        name = self.name if self.name[0].isalpha() and self.name not in YAML_WORDS else json.dumps(self.name)
        return f"    {name}:\n"

    def line(self) -> str:
        address = {} if self.address == self.ssh_target else {"cluster_address": self.address}
        # The way through JSON turns Ansible's own kinds of text and number into plain ones.
        settings = json.loads(json.dumps({"ansible_host": self.ssh_target, **address, **self.login}))
        return (
            f"{self.mention().rstrip()} {safe_dump(settings, default_flow_style=True, sort_keys=False, width=10_000)}"
        )


def parse_server(text: str) -> Server:
    """Read a host that is given as NAME=ADDRESS, NAME=DNS_NAME, a DNS name or an address."""
    name, _, target = text.rpartition("=")
    try:
        address = str(ipaddress.IPv4Address(target))
        name = name or f"node-{address.replace('.', '-')}"
    except ValueError:
        address = _look_up(target)
        name = name or target.partition(".")[0].lower()
    if not NODE_NAME.fullmatch(name):
        raise JobkitError(f"{name!r} cannot be a node's name. Use lower-case letters, digits, hyphens and dots.")
    if ipaddress.IPv4Address(address).is_loopback:
        raise JobkitError(
            f"{target} is a loopback address here. Write {name}=ADDRESS, with its address on the network."
        )
    return Server(name, target, address)


def _look_up(name: str) -> str:
    problem = JobkitError(f"{name!r} is not an IPv4 address or a name that resolves to one. Write NAME=ADDRESS.")
    if not NODE_NAME.fullmatch(name.lower()[:63].rstrip("-.")) or name.replace(".", "").isdigit():
        raise problem
    try:
        return socket.gethostbyname(name)
    except (OSError, UnicodeError):
        raise problem from None


def may_list_hosts(given: Path) -> bool:
    """Ansible reads hosts from every file in an inventory's folder, apart from its variables."""
    files = [given] if given.is_file() else (path for path in given.resolve().rglob("[!.]*") if path.is_file())
    return any({"group_vars", "host_vars", ".logs"}.isdisjoint(path.parts) for path in files)


def private_folder(folder: Path) -> Path:
    """Make a folder that only its owner can enter, and that git ignores wherever it is."""
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    return folder


def write(
    folder: Path,
    servers: list[Server],
    users: list[str],
    ssh_user: str = "root",
    control_runs_jobs: bool = False,
    storage: Server | None = None,
) -> None:
    """Write an inventory. The first server is the control host, and also the NFS server unless `storage` is."""
    own_storage = [storage] if servers and storage and storage not in servers else []
    _check(folder, [*servers, *own_storage], users)
    control, *workers = servers
    also_worker = control.mention() if control_runs_jobs or not workers else ""
    hosts = HOSTS.format(control=control.line(), workers=also_worker + "".join(map(Server.line, workers)))
    hosts += STORAGE.format(storage=own_storage[0].line() if own_storage else (storage or control).mention())
    shutil.copytree(ROOT / "inventories/example/group_vars", folder / "group_vars")
    (folder / "hosts.yml").write_text(hosts)
    _adapt_settings(folder / SETTINGS, ssh_user, users)
    private_folder(folder / "state")


def _check(folder: Path, servers: list[Server], users: list[str]) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise JobkitError(f"{folder} exists already. Name a new or empty folder.")
    if not servers:
        raise JobkitError("Name the hosts, the control host first, as in: head=192.0.2.10 gpu1=192.0.2.11")
    for given in ([server.name for server in servers], [server.address for server in servers], users):
        if twice := [value for value, count in Counter(given).items() if count > 1]:
            raise JobkitError(f"{twice[0]} is given twice. Keep one.")
    for user in users:
        if not USER_NAME.fullmatch(user):
            raise JobkitError(f"{user!r} cannot be a user's name. Use lower-case letters, digits and hyphens.")


def _adapt_settings(file: Path, ssh_user: str, users: list[str]) -> None:
    """Edit the example's settings, and keep their comments."""
    yaml = YAML()
    yaml.explicit_start, yaml.preserve_quotes, yaml.width = True, True, 120
    yaml.indent(sequence=4, offset=2)
    settings = yaml.load(file)
    settings["ansible_user"] = ssh_user
    if users:
        # The last entry carries the comment that follows the list.
        settings["cluster_users"][-1]["name"] = users[-1]
        settings["cluster_users"][:-1] = [{"name": user} for user in users[:-1]]
    if FROM_WHEEL:
        settings["cluster_bundle_dir"] = "{{ inventory_dir }}/state/bundle"
    yaml.dump(settings, file)
