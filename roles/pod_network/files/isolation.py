#!/usr/bin/python3 -IS
"""Keeps users' pods apart. containerd runs this as a CNI plugin, and `jobkit-isolation SETTINGS` repairs the rules.

A host knows only its own pods. So the sender's host writes the user's tag in the IP header's identification field of
each packet that can open a conversation, and the receiver's host compares that with its own pod's tag. No host has to
hear of another's pods, so the rules hold from a pod's first packet, and without the API server.

Every pod's start waits for this program, so it imports little. Hosts may have Python 3.9.
"""

from __future__ import annotations

import fcntl
import json
import os
import sys
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NFT, TABLE, BRIDGE = "/usr/sbin/nft", "inet jobkit", "cni0"
USER_PREFIX = "user-"
# The tags of pods that are no user's. Those of a trusted namespace may call users' pods, and the others only answer.
UNKNOWN, SHARED, TRUSTED = 0, 1, 2
# A network card that cuts a UDP packet into as many as 128 counts the field up, which must not give another's tag.
SPACING = 128
USER_TAGS = range(SPACING, (1 << 16) - SPACING)
VERSIONS = ["0.4.0", "1.0.0"]
CNI_INTERNAL_ERROR = 999


def user_tags(namespaces: list[str]) -> dict[str, int]:
    """A tag follows from the name, so hosts agree on a user that they were not told of. Earlier names keep theirs."""
    tags: dict[str, int] = {}
    taken: set[int] = set()
    crowded: set[int] = set()
    for namespace in dict.fromkeys(namespaces):
        start = zlib.crc32(namespace.encode()) % len(USER_TAGS)
        tag = USER_TAGS[start]
        # Beyond 255 users there may be no room for the spacing, and then tags only differ.
        avoided = crowded if len(tags) < len(USER_TAGS) // (2 * SPACING) else taken
        while tag in avoided:
            tag = tag + 1 if tag + 1 in USER_TAGS else USER_TAGS[0]
        tags[namespace] = tag
        taken.add(tag)
        if avoided is crowded:
            crowded.update(range(tag - SPACING + 1, tag + SPACING))
    return tags


def rules(pods: dict[str, str], settings: dict[str, Any]) -> str:
    """Return the script for nft. `pods` gives the namespace of each address on this host."""
    unlisted = sorted(namespace for namespace in pods.values() if namespace.startswith(USER_PREFIX))
    tags = user_tags([USER_PREFIX + name for name in settings["users"]] + unlisted)
    members: dict[int, list[str]] = {}
    for address, namespace in sorted(pods.items()):
        tag = tags.get(namespace, TRUSTED if namespace in settings["trustedNamespaces"] else SHARED)
        members.setdefault(tag, []).append(address)
    sets = {tag: "{ " + ", ".join(addresses) + " }" for tag, addresses in sorted(members.items())}
    subnet = settings["podSubnet"]
    forward = [
        # Pods on one bridge have link-local addresses, which have no field for a tag.
        f"meta nfproto ipv6 iifname {BRIDGE} drop",
        # No connection begins without a SYN, so a job's bulk traffic ends here.
        "tcp flags & (syn | ack) != syn accept",
        f"iifname {BRIDGE} ip saddr != {subnet} drop",
        f"iifname {BRIDGE} ip daddr {subnet} jump sender",
        # What does not come from a pod comes from a host, as the API server's proxy does, or from outside.
        f"oifname {BRIDGE} ip saddr {subnet} jump receiver",
    ]
    sender = [f"ip saddr {addresses} ip id set {tag} return" for tag, addresses in sets.items()]
    sender.append(f"ip id set {UNKNOWN}")
    receiver = [f"ip daddr {addresses} accept" for tag, addresses in sets.items() if tag not in USER_TAGS]
    receiver += [f"ip daddr {subnet} ip id {TRUSTED} accept", f"ip id {SHARED} ct direction reply accept"]
    for tag, addresses in sets.items():
        if tag in USER_TAGS:
            # The mark admits the later pieces of a packet that was cut up, until the address goes to another user.
            receiver.append(f"ip daddr {addresses} ip id {tag} ct mark set {tag} accept")
            receiver.append(f"ip daddr {addresses} meta l4proto udp ct mark {tag} accept")
    receiver.append("drop")
    # A drop is final, whatever Docker's and kube-proxy's tables accept.
    hook = "type filter hook forward priority filter - 10; policy accept;"
    chains = {"sender": sender, "receiver": receiver, "forward": [hook, *forward]}
    body = "".join(f"chain {name} {{\n" + "\n".join(lines) + "\n}\n" for name, lines in chains.items())
    return f"add table {TABLE}\nflush table {TABLE}\ntable {TABLE} {{\n{body}}}\n"


def nft(*arguments: str, script: str = "") -> tuple[bool, str]:
    """Return whether nft succeeded, and what it said. Importing `subprocess` would take longer than nft does."""
    with open(os.memfd_create("script"), "w+") as given, open(os.memfd_create("output"), "w+") as said:
        given.write(script)
        given.seek(0)
        streams = [(os.POSIX_SPAWN_DUP2, file.fileno(), number) for number, file in enumerate((given, said, said))]
        _, status = os.waitpid(os.posix_spawn(NFT, [NFT, *arguments], {}, file_actions=streams), 0)
        said.seek(0)
        return status == 0, said.read()


def read_json(path: str) -> Any:
    with open(path) as file:
        return json.load(file)


class Host:
    """Holds a lock until the program ends, since pods start side by side."""

    def __init__(self, settings_path: str) -> None:
        self._settings = read_json(settings_path)
        folder = self._settings["stateDir"]
        os.makedirs(folder, exist_ok=True)
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
        self._path = f"{folder}/pods.json"
        # Address -> the sandbox and the namespace that had it last.
        self._pods: dict[str, list[str]] = read_json(self._path) if os.path.exists(self._path) else {}

    def add(self, address: str, sandbox: str, namespace: str) -> None:
        self._pods[address] = [sandbox, namespace]

    def apply(self) -> None:
        """Replace the rules in one transaction."""
        self._adopt()
        with open(f"{self._path}.new", "w") as file:
            json.dump(self._pods, file)
        os.replace(file.name, self._path)
        script = rules({address: namespace for address, (_, namespace) in self._pods.items()}, self._settings)
        loaded, problem = nft("--file", "-", script=script)
        if not loaded:
            raise OSError(f"nft refused the rules: {problem}")

    def _adopt(self) -> None:
        """Find the pods that started before this plugin was installed, in what containerd noted of them."""
        folder = self._settings["addressDir"]
        for address in os.listdir(folder) if os.path.isdir(folder) else ():
            try:
                with open(f"{folder}/{address}") as file:
                    sandbox, interface = file.read().split()
                if self._pods.get(address, [""])[0] != sandbox:
                    noted = read_json(f"{self._settings['resultDir']}/jobkit-{sandbox}-{interface}")
                    self.add(address, sandbox, dict(noted["cniArgs"])["K8S_POD_NAMESPACE"])
            except (OSError, ValueError, KeyError):
                continue  # The file is no address, or its pod is starting or ending just now.


def plugin(command: str, config: dict[str, Any]) -> None:
    """DEL has nothing to do: a free address has no listener, and its next ADD comes before its next program."""
    if command == "VERSION":
        print(json.dumps({"cniVersion": VERSIONS[-1], "supportedVersions": VERSIONS}))
    elif command == "ADD":
        arguments = dict(pair.partition("=")[::2] for pair in os.environ["CNI_ARGS"].split(";"))
        host = Host(config["settings"])
        for entry in config["prevResult"]["ips"]:
            host.add(entry["address"].partition("/")[0], os.environ["CNI_CONTAINERID"], arguments["K8S_POD_NAMESPACE"])
        host.apply()
        print(json.dumps(config["prevResult"]))


def repair(settings_path: str) -> None:
    host, listing = Host(settings_path), ("list", "table", *TABLE.split())
    before = nft(*listing)
    host.apply()
    if nft(*listing) != before:
        print("set the rules that keep users apart")


def main() -> None:
    if "CNI_COMMAND" not in os.environ:
        return repair(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(f"Usage: {sys.argv[0]} SETTINGS")
    try:
        return plugin(os.environ["CNI_COMMAND"], json.loads(sys.stdin.read() or "{}"))
    except (OSError, ValueError, KeyError) as error:
        # The pod then does not start, and its events say this.
        message = f"Cannot keep this pod apart from other users' ({error!r}). Run site.yml with --tags pod_network."
        print(json.dumps({"cniVersion": VERSIONS[-1], "code": CNI_INTERNAL_ERROR, "msg": message}))
        sys.exit(1)


if __name__ == "__main__":
    main()
