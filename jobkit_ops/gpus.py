"""What the roles conclude about GPU hosts."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any


def product_label(products: list[str]) -> str:
    """Return the commonest product, spelt as NVIDIA's feature discovery spells it."""
    ((name, _),) = Counter(products).most_common(1)
    return "-".join(re.sub(r"[^\w .-]", "", name, flags=re.ASCII).split())[:63].strip("-_.")


def problems(found: Mapping[str, Any], settings: Mapping[str, Any], bundle: Mapping[str, Any] | None) -> Iterator[str]:
    """Yield what preflight should report of a host's GPUs."""
    if found["fragile_containers"] and settings["protect_containers"]:
        yield (
            f"The containers {', '.join(found['fragile_containers'])} got their GPUs from NVIDIA's legacy hook, and "
            "would lose them when systemd reloads. Stop them, or set nvidia_docker_protect_containers to false."
        )
    if not settings["count"]:
        return
    if bundle and "nvidia" not in bundle["packages"]:
        yield (
            "It has NVIDIA GPUs, and the bundle lacks their toolkit. Build it with --nvidia, or set "
            "cluster_gpu_count to 0 to leave them alone."
        )
    if found["products"]:
        return
    if found["driver_installed"]:
        error = " ".join(found["driver_error"].split())[:200] or "it finds no GPU"
        yield f"NVIDIA's driver does not answer ({error}). After a driver or kernel update, reboot the host."
    elif not settings["install_driver"]:
        yield "It has NVIDIA GPUs and no driver. Install one, or set nvidia_docker_install_driver to true."
