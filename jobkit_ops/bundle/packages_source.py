"""Builds a bundle from conda-forge, Debian and PyPI alone."""

import inspect
import json
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from jobkit import __version__
from jobkit_ops.bundle import conda, debian, layers, manifest, oci
from jobkit_ops.bundle.cache import built
from jobkit_ops.bundle.pins import PINS, locked_files
from jobkit_ops.system import OpsError, say, sha256, staged

HOST_PROGRAMS = ("kubeadm", "kubelet", "kubectl", "helm")
CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
PROGRAMS = (*HOST_PROGRAMS, *CONTROL_PLANE, "kube-proxy", "coredns", "docker")
PATH = f"PATH=/{layers.CONDA}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# As PID 1 of a pod, it must leave on SIGTERM.
PAUSE = ["/busybox", "sh", "-c", "trap 'exit 0' TERM INT; /busybox sleep inf & wait"]


def tools() -> Path:
    """A folder of the conda-forge programs, which the lab and the tests use too."""

    def build(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as unpacked:
            conda.unpack_programs("tools", Path(unpacked))
            for name in PROGRAMS:
                shutil.copy(Path(unpacked, "bin", name), folder)

    return built("tools", [locked_files("conda", "tools"), PROGRAMS], build)


def gathered_debian() -> Path:
    return built("debian", [PINS["debian"], inspect.getsource(debian)], debian.gather)


def _layer(name: str, inputs: object, fill: Callable[[Path], None]) -> Path:
    def build(folder: Path) -> None:
        root = folder / "root"
        root.mkdir()
        fill(root)
        oci.pack(root, folder / "layer.tar")
        shutil.rmtree(root)

    return built(name, [inputs, inspect.getsource(layers), inspect.getsource(oci.pack)], build) / "layer.tar"


def _python_layer(name: str) -> Path:
    inputs = [locked_files("conda", name), name in PINS["pypi"] and locked_files("pypi", name)]
    return _layer(f"{name}-python", inputs, lambda root: layers.python_environment(root, name))


def _program_layer(program: Path) -> Path:
    return _layer(program.name, locked_files("conda", "tools"), lambda root: layers.program(root, program))


def _all_layers(programs: Path, gathered: Path) -> dict[str, Path]:
    packages = manifest.read(gathered)["files"]
    code = [sha256(path) for path in layers.platform_sources()]
    return {
        "base": gathered / "base.tar",
        "pause": _layer("pause", packages, lambda root: layers.pause(root, gathered)),
        "etcd": _layer("etcd", packages, lambda root: debian.unpack(gathered, "etcd", root)),
        "iptables": _layer("iptables", packages, lambda root: layers.iptables(root, gathered)),
        "runtime": _layer("runtime", packages, lambda root: layers.portable_python(root, gathered)),
        "code": _layer("code", code, layers.platform_code),
        "platform": _python_layer("platform"),
        "pytorch": _python_layer("pytorch"),
        **{name: _program_layer(programs / name) for name in (*CONTROL_PLANE, "kube-proxy", "coredns")},
    }


def _conda_version(environment: str, package: str) -> str:
    names = (Path(file).name.rsplit("-", 2) for file in locked_files("conda", environment))
    return next(version for name, version, _ in names if name == package)


def _write_images(folder: Path, archives: dict[str, Path]) -> dict[str, Any]:
    layout = oci.Layout(folder)
    stored = {
        name: layout.add_layer(archive, manifest.read(archive.parent)["files"][archive.name])
        for name, archive in archives.items()
    }
    images = {}

    def image(name: str, tag: str, *parts: str, **config: Any) -> None:
        contents = [stored[part] for part in parts]
        images[name] = layout.add_image(name, tag, contents, Env=[PATH, "LANG=C.UTF-8"], **config)

    kubernetes = "v" + _conda_version("tools", "kubernetes-server")
    for name in CONTROL_PLANE:
        image(name, kubernetes, "base", name)
    image("kube-proxy", kubernetes, "base", "iptables", "kube-proxy")
    image("etcd", PINS["debian"]["versions"]["etcd-server"] + "-0", "base", "etcd")
    image("coredns", "v" + _conda_version("tools", "coredns"), "base", "coredns", Entrypoint=["coredns"])
    image("pause", "3.10.1", "pause", Entrypoint=PAUSE, User="65535:65535")
    image("jobkit", __version__, "base", "platform", "runtime", "code")
    image("pytorch", _conda_version("pytorch", "pytorch"), "base", "pytorch")
    return images


def build(bundle: Path) -> None:
    if bundle.exists() and any(bundle.iterdir()) and not (bundle / manifest.MANIFEST).exists():
        raise OpsError(f"{bundle} holds files that are not a bundle. Empty it, or name another folder.")
    with ThreadPoolExecutor() as background:
        gathering = background.submit(gathered_debian)
        programs = tools()
        _python_layer("platform")
        _python_layer("pytorch")
        gathered = gathering.result()
    archives = _all_layers(programs, gathered)
    inputs = [sorted(archive.parent.name for archive in archives.values()), sha256(Path(__file__))]
    if _is_current(bundle, inputs):
        return
    say(f"bundle: assembling {bundle}")
    with staged(bundle) as folder:
        (folder / "bin").mkdir(parents=True)
        for name in HOST_PROGRAMS:
            shutil.copy(programs / name, folder / "bin")
        release = PINS["debian"]["release"]
        (folder / "packages").mkdir()
        oci.pack(gathered / "packages", folder / "packages" / f"{release}.tar")
        images = _write_images(folder / "images", archives)
        facts = {
            "source": "packages",
            "inputs": inputs,
            "kubernetes": images["kube-apiserver"]["tag"],
            "images": images,
            "packages": {release: json.loads((gathered / "versions.json").read_text())},
        }
        blobs = {f"images/blobs/sha256/{blob}": blob for image in images.values() for blob in image["blobs"]}
        manifest.write(folder, facts, known=blobs)
    manifest.verify(bundle)


def _is_current(bundle: Path, inputs: object) -> bool:
    if not (bundle / manifest.MANIFEST).exists():
        return False
    try:
        return bool(manifest.verify(bundle, fix="Building it again.").get("inputs") == inputs)
    except OpsError as damage:
        say(f"bundle: {damage}")
        return False
