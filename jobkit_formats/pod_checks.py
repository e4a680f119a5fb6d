"""Finds what the API server would refuse in a pod only after the job is placed. No rule is stricter than its own."""

import re

from jobkit.model import VOLUME_CLAIM, Json
from jobkit.model.volume import VOLUME
from jobkit.text import suggestion
from jobkit_formats.documents import Location
from jobkit_formats.schema import Source

SHARED_HOSTS = "tasks share their hosts with other users"
CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_WORD, _LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?", "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_IN_A_LABEL = "up to 63 letters and digits, with -, _ and . between them"
# Each is a pattern, and how to meet it.
NAME = (f"(?=.{{1,63}}$){_WORD}", "up to 63 lower-case letters and digits, with - between them")
PORT_NAME = ("(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*", "up to 15 of a-z, 0-9 and single inner -, with a letter")
LABEL_KEY = (rf"((?=[^/]{{1,253}}/){_WORD}(\.{_WORD})*/)?{_LABEL}", f"{_IN_A_LABEL}, after an optional DOMAIN/")
LABEL_VALUE = (f"({_LABEL})?", _IN_A_LABEL)


def check(source: Source, location: Location, template: Json, main: str) -> None:
    """Refuse a bad template, and drop the capabilities that the cluster does not grant."""
    pod, at = template["spec"], (*location, "spec")
    labelled = {
        (*location, "metadata", "labels"): template.get("metadata", {}).get("labels", {}),
        (*at, "nodeSelector"): pod.get("nodeSelector", {}),
    }
    for where, labels in labelled.items():
        for key, value in labels.items():
            _spelt(source, (*where, key), key, "label's key", LABEL_KEY)
            _spelt(source, (*where, key), value, "label's value", LABEL_VALUE)
    volumes, containers = _items(pod, at, "volumes"), _items(pod, at, "containers", "initContainers")
    _check_names(source, volumes, "volume", NAME, VOLUME_CLAIM)
    _check_names(source, containers, "container", NAME)
    task = next((it for it in pod["containers"] if it["name"] == main), pod["containers"][0])
    for where, container in containers.items():
        if container is not task and not container.get("image"):
            raise source.error(where, f"the container {container['name']} has no image. Only the task's has a default.")
        _check_container(source, where, container)
        _check_mounts(source, where, container, [it["name"] for it in volumes.values()], container is task)


def _items(owner: Json, at: Location, *keys: str) -> dict[Location, Json]:
    return {(*at, key, place): item for key in keys for place, item in enumerate(owner.get(key, []))}


def _spelt(source: Source, at: Location, text: str, what: str, rule: tuple[str, str]) -> None:
    if not re.fullmatch(rule[0], text):
        raise source.error(at, f"{text[:70]!r} cannot be a {what}. Use {rule[1]}.")


def _check_names(source: Source, items: dict[Location, Json], what: str, rule: tuple[str, str], *ours: str) -> None:
    taken = set(ours)
    for at, item in items.items():
        _spelt(source, (*at, "name"), item["name"], f"{what}'s name", rule)
        if item["name"] in taken:
            raise source.error((*at, "name"), f"there is already a {what} {item['name']!r}. Choose another name.")
        taken.add(item["name"])


def _check_container(source: Source, at: Location, container: Json) -> None:
    added = container.get("securityContext", {}).get("capabilities", {}).get("add", [])
    for name in [name for name in added if name not in CAPABILITIES]:
        source.ignore((*at, "securityContext", "capabilities", "add", name), SHARED_HOSTS)
        added.remove(name)
    named_ports = {where: port for where, port in _items(container, at, "ports").items() if port.get("name")}
    _check_names(source, named_ports, "port", PORT_NAME)
    for where, variable in _items(container, at, "env").items():
        if variable.get("value") and "valueFrom" in variable:
            raise source.error(where, f"{variable['name'][:60]} has both value and valueFrom. Keep one.")


def _check_mounts(source: Source, at: Location, container: Json, volumes: list[str], is_task: bool) -> None:
    taken = {VOLUME} if is_task else set()
    for where, mount in _items(container, at, "volumeMounts").items():
        if mount["name"] not in volumes:
            message = f"there is no volume {mount['name']!r}. {suggestion(mount['name'], volumes, 'volumes')}"
            raise source.error((*where, "name"), message)
        if (path := mount["mountPath"]) in taken:
            raise source.error(
                (*where, "mountPath"), f"there is already a mount at {path[:200]}. Choose another place."
            )
        taken.add(path)
        for key in ("subPath", "subPathExpr"):
            if (inner := mount.get(key, "")).startswith("/") or ".." in inner.split("/"):
                raise source.error((*where, key), f"{key} must lie inside the volume, with no leading / and no `..`.")
