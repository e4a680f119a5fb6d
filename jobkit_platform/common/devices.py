"""Keeps a job from the variables by which NVIDIA's runtime hands out devices. Only the device plugin grants any."""

from collections.abc import Awaitable, Callable

from jobkit.errors import JobkitError, NotFound
from jobkit.model import GPU, Json
from jobkit.model.quantities import container_requests

VISIBLE_GPUS = "NVIDIA_VISIBLE_DEVICES"
# The runtime heeds the first four in any container that has a GPU, and has no setting against that.
SWITCHES = ("NVIDIA_GDRCOPY", "NVIDIA_GDS", "NVIDIA_MOFED", "NVIDIA_NVSWITCH", "NVIDIA_IMEX_CHANNELS")
RESERVED = frozenset((VISIBLE_GPUS, *SWITCHES))
# The field in envFrom -> the kind, its collection, and the field that names one of its keys.
SOURCES = {
    "configMapRef": ("ConfigMap", "configmaps", "configMapKeyRef"),
    "secretRef": ("Secret", "secrets", "secretKeyRef"),
}
Reader = Callable[[str], Awaitable[Json]]


class MissingSource(JobkitError):
    pass


def confine(container: Json) -> None:
    """A container's `env` overrides both its `envFrom` and its image, which for CUDA asks for every GPU."""
    allowed = [variable for variable in container.get("env") or [] if variable["name"] not in RESERVED]
    container["env"] = [*({"name": name, "value": ""} for name in SWITCHES), *allowed]
    if not container_requests(container).get(GPU):
        container["env"].append({"name": VISIBLE_GPUS, "value": "void"})


async def expand_env_from(spec: Json, read: Reader) -> None:
    """Replace each GPU container's `envFrom` with a reference to each key. `read` takes a path in the namespace.

    Here `env` cannot override NVIDIA_VISIBLE_DEVICES, since it would override the device plugin's value too.
    """
    for container in (*(spec.get("initContainers") or []), *spec["containers"]):
        if container_requests(container).get(GPU):
            expanded = [await _variables(source, read) for source in container.pop("envFrom", None) or []]
            container["env"][:0] = [it for variables in expanded for it in variables if it["name"] not in RESERVED]


async def _variables(source: Json, read: Reader) -> list[Json]:
    (field,) = (field for field in SOURCES if source.get(field))
    (kind, collection, key_field), name = SOURCES[field], source[field]["name"]
    if not name.replace("-", "").replace(".", "").isalnum():
        raise ValueError(f"{name!r} cannot be the name of a {kind}")
    try:
        keys = (await read(f"{collection}/{name}")).get("data") or {}
    except NotFound as error:
        if source[field].get("optional"):
            return []
        raise MissingSource(
            f"its envFrom names the {kind} {name}, which does not exist. Create it, and resume"
        ) from error
    prefix = source.get("prefix") or ""
    return [
        {"name": prefix + key, "valueFrom": {key_field: {"name": name, "key": key, "optional": True}}} for key in keys
    ]
