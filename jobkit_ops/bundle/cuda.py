"""The images for GPU jobs: PyTorch's own CUDA build, with NCCL and the libraries for InfiniBand."""

import inspect
import os
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from jobkit import __version__
from jobkit_ops.bundle import conda, debian, layers, manifest, oci, pypi
from jobkit_ops.bundle.cache import built
from jobkit_ops.bundle.packages_source import (
    WORKBENCH_VARIABLES,
    client_layer,
    image,
    packages_layer,
    pypi_version,
    python_layer,
)
from jobkit_ops.bundle.parts import Parts
from jobkit_ops.bundle.pins import PINS, locked_files
from jobkit_ops.system import remove, run, sha256

IMAGE = "pytorch-cuda"
CUDA = PINS["cuda"]
# NVIDIA_VISIBLE_DEVICES stays unset, or a task would get the GPUs of others.
VARIABLES = (
    "NVIDIA_DRIVER_CAPABILITIES=compute,utility",
    # Some clouds mount the driver here, where NVIDIA's runtime would run ldconfig.
    "LD_LIBRARY_PATH=/usr/local/nvidia/lib64",
)


def parts() -> Parts:
    contents = _layers()
    facts = {name: CUDA[name] for name in ("cuda", "min_driver", "architectures")}
    workbench = packages_layer("workbench"), client_layer()
    images = {
        IMAGE: image(pypi_version(IMAGE, "torch"), *contents, variables=VARIABLES),
        "workbench-cuda": image(__version__, *contents, *workbench, variables=(*WORKBENCH_VARIABLES, *VARIABLES)),
        "adaptdl-cuda": image(
            pypi_version("adaptdl", "adaptdl"), *contents, packages_layer("adaptdl"), variables=VARIABLES
        ),
    }
    return Parts(images={name: replace(made, facts=facts) for name, made in images.items()})


def wheels_by_layer() -> dict[str, dict[str, str]]:
    """Give each large wheel a layer, so that hosts fetch them side by side and a broken pull loses little."""
    grouped: dict[str, dict[str, str]] = {}
    for pin, checksum in locked_files("pypi", IMAGE).items():
        name = pin.partition("==")[0]
        grouped.setdefault(name if name in CUDA["large_wheels"] else "wheels", {})[pin] = checksum
    return grouped


def _layers() -> list[oci.Layer]:
    def of_wheels(name: str, wheels: dict[str, str]) -> oci.Layer:
        recipe = inspect.getsource(_pack_wheels), inspect.getsource(layers.compile_python), inspect.getsource(oci.pack)
        inputs = [wheels, *recipe]
        return _compressed(name, inputs, lambda archive: _pack_wheels(archive, wheels))

    grouped, root = wheels_by_layer(), [debian.DEFAULT_RELEASE, CUDA["debian"]]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as builders:
        base = builders.submit(_compressed, "base", root, lambda archive: debian.write_root(archive, CUDA["debian"]))
        python = builders.submit(python_layer, "cuda")
        wheels = builders.map(of_wheels, grouped, grouped.values())
        return [base.result(), python.result(), *wheels]


def _pack_wheels(archive: Path, wheels: dict[str, str]) -> None:
    root = archive.with_name("root")
    site_packages, programs = root / layers.SITE_PACKAGES, root / layers.CONDA / "bin"
    pypi.install_wheels(wheels, site_packages)
    # pip puts a target's scripts and data beside its packages, and names the building machine's Python in them.
    programs.mkdir()
    for script in site_packages.glob("bin/*"):
        text = script.read_bytes()
        script.write_bytes(f"#!/{layers.CONDA}/bin/python\n".encode() + text.partition(b"\n")[2])
        script.rename(programs / script.name)
    for misplaced in ("bin", "share"):
        remove(site_packages / misplaced)
    if any(source.stat().st_size for source in site_packages.rglob("*.py")):
        with tempfile.TemporaryDirectory() as scratch:
            conda.install("cuda", Path(scratch, "python"), runs_at=f"{scratch}/python")
            layers.compile_python(Path(scratch, "python"), site_packages, root)
    oci.pack(root, archive)
    shutil.rmtree(root)


def _compressed(name: str, inputs: object, pack: Callable[[Path], None]) -> oci.Layer:
    """The bundle, the registry, its backup and every host keep a copy of these gigabytes, so they are compressed."""

    def build(folder: Path) -> None:
        pack(archive := folder / "layer.tar")
        (folder / "unpacked.sha256").write_text(sha256(archive))
        run("gzip", "--fast", "--no-name", archive)

    folder = built(f"cuda-{name}", inputs, build)
    checksum, unpacked = manifest.read(folder)["files"]["layer.tar.gz"], (folder / "unpacked.sha256").read_text()
    return oci.Layer(folder / "layer.tar.gz", checksum, f"{oci.MEDIA}.layer.v1.tar+gzip", unpacked)
