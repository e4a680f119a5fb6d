"""What the roles conclude about GPU hosts."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

CUDA_IMAGE = "pytorch-cuda"
OWN_IMAGE = "name an image that suits it in scheduler_default_gpu_image"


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
        yield from fabric_problems(found)
        if bundle and not settings["own_image"] and (image := bundle["images"].get(CUDA_IMAGE)):
            yield from _image_problems(found, image)
    elif found["driver_installed"]:
        error = " ".join(found["driver_error"].split())[:200] or "it finds no GPU"
        yield f"NVIDIA's driver does not answer ({error}). After a driver or kernel update, reboot the host."
    elif not settings["install_driver"]:
        yield "It has NVIDIA GPUs and no driver. Install one, or set nvidia_docker_install_driver to true."


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def fabric_problems(found: Mapping[str, Any]) -> list[str]:
    """Without a Fabric Manager of exactly the driver's version, nvidia-smi looks well and every CUDA program fails."""
    driver, manager = found["driver_version"], found["fabric_manager"]
    if not found["nvswitch"] or (manager and _numbers(manager) == _numbers(driver)):
        return []
    has = f"Fabric Manager {manager}" if manager else "no Fabric Manager"
    return [
        f"It has NVSwitch, driver {driver} and {has}, so CUDA would fail with error 802. Install Fabric Manager at "
        f"exactly {driver}, from where the driver came. The package is nvidia-fabricmanager or "
        f"nvidia-fabricmanager-{driver.partition('.')[0]}, and Blackwell hosts need nvlsm too."
    ]


def _image_problems(found: Mapping[str, Any], image: Mapping[str, Any]) -> Iterator[str]:
    if (driver := found["driver_version"]) and _numbers(driver) < _numbers(image["min_driver"]):
        yield (
            f"Its NVIDIA driver, {driver}, is too old for the CUDA {image['cuda']} of GPU jobs' image. Install "
            f"{image['min_driver']} or newer and reboot, or {OWN_IMAGE}."
        )
    built = image["architectures"]
    if unfit := [card for card in found["architectures"] if not any(_runs_on(card, each) for each in built)]:
        yield (
            f"It has GPUs of compute capability {' and '.join(unfit)}, and GPU jobs' image is built for "
            f"{', '.join(built)}. Set its cluster_gpu_count to 0 to leave them alone, or {OWN_IMAGE}."
        )


def _runs_on(card: str, built: str) -> bool:
    """Compiled code serves the later cards of its own generation. The driver compiles PTX for any later card."""
    has, wants = _numbers(card), _numbers(built)
    return has >= wants and (has[0] == wants[0] or built.endswith("+PTX"))
