"""Merges our settings into the TOML files of containerd and NVIDIA's runtime, keeping what else they hold."""

import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w

from jobkit_ops.filters import merged
from jobkit_ops.system import OpsError

CRI = "io.containerd.grpc.v1.cri"
# Version 3 of the file, which containerd 2 writes, splits that table in two.
CRI_RUNTIME, CRI_IMAGES = "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"
NVIDIA_RUNTIME = "/usr/bin/nvidia-container-runtime"


def from_toml(text: str, path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise OpsError(f"{path} is not TOML ({error}). Mend or remove it.") from None


def to_toml(settings: Mapping[str, Any]) -> str:
    return tomli_w.dumps(_sorted(settings))


def _sorted(value: Any) -> Any:
    """Sort all keys, so that the same settings give the same file, whatever it held before."""
    return {key: _sorted(value[key]) for key in sorted(value)} if isinstance(value, Mapping) else value


def containerd_settings(existing: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    if existing.get("version", 1) == 1 and existing.get("plugins"):
        raise OpsError("/etc/containerd/config.toml has the obsolete format, version 1. Convert or remove it.")
    version = max(existing.get("version", 2), 2)
    runc = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": wanted["systemd_cgroup"]}}
    cni = {"bin_dir": wanted["cni_dir"], "conf_dir": "/etc/cni/net.d"}
    runtime = merged({"cni": cni, "containerd": {"runtimes": {"runc": runc}}}, wanted["cri"])
    images: dict[str, Any] = {"registry": {"config_path": "/etc/containerd/certs.d"}}
    if version == 2:
        runtime_table, images_table = CRI, CRI
        plugins = {CRI: merged({**images, "sandbox_image": wanted["pause"]}, runtime)}
    else:
        runtime_table, images_table = CRI_RUNTIME, CRI_IMAGES
        plugins = {CRI_RUNTIME: runtime, CRI_IMAGES: {**images, "pinned_images": {"sandbox": wanted["pause"]}}}
    settings = merged(
        existing, {"version": version, "root": wanted["root"] or existing.get("root"), "plugins": plugins}
    )
    if version == 2:  # Debian's own file has this, and a deleted file should come back as it was.
        settings["plugins"].setdefault("io.containerd.internal.v1.opt", {"path": "/var/lib/containerd/opt"})
    # Otherwise a power cut soon after a pull leaves empty files in an image that containerd takes for whole.
    settings["plugins"][images_table].setdefault("image_pull_with_sync_fs", True)
    if not settings["root"]:
        del settings["root"]
    if "disabled_plugins" in settings:  # Docker's package of containerd turns the CRI off.
        settings["disabled_plugins"] = [name for name in settings["disabled_plugins"] if name not in ("cri", CRI)]
    if settings["plugins"][images_table]["registry"].get("mirrors"):
        raise OpsError(
            "/etc/containerd/config.toml has registry.mirrors, which containerd refuses beside the cluster's "
            "registry. Move each mirror to /etc/containerd/certs.d/HOST/hosts.toml."
        )
    table = settings["plugins"][runtime_table]
    if table["cni"].get("bin_dirs"):  # containerd 2.1 has this name for it, and refuses both at once.
        table["cni"]["bin_dirs"] = list(dict.fromkeys([table["cni"].pop("bin_dir"), *table["cni"]["bin_dirs"]]))
    if wanted["nvidia"]:
        _add_nvidia(table["containerd"], wanted["systemd_cgroup"])
    return settings


def _add_nvidia(containerd: dict[str, Any], systemd_cgroup: bool) -> None:
    runtimes = containerd["runtimes"]
    ours = {"options": {"BinaryName": NVIDIA_RUNTIME, "SystemdCgroup": systemd_cgroup}}
    runtimes["nvidia"] = merged(merged(runtimes["runc"], runtimes.get("nvidia", {})), ours)
    containerd["default_runtime_name"] = "nvidia"


def containerd_overrides(settings: Mapping[str, Any], dump: str) -> list[str]:
    """Return our settings that `containerd config dump` lacks. Before 2.1, an import replaces a whole table."""
    effective = from_toml(dump, "containerd's effective configuration")["plugins"]
    own = settings["plugins"].get(CRI_RUNTIME) or settings["plugins"][CRI]
    runtime = effective.get(CRI_RUNTIME) or effective.get(CRI, {})
    images = effective.get(CRI_IMAGES) or runtime
    kept = {
        "registry.config_path": "/etc/containerd/certs.d" in images.get("registry", {}).get("config_path", ""),
        "containerd.runtimes": own["containerd"]["runtimes"].keys()
        <= runtime.get("containerd", {}).get("runtimes", {}).keys(),
    }
    return [name for name, is_kept in kept.items() if not is_kept]
