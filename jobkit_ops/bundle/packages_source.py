"""The parts that come from conda-forge, Debian and PyPI."""

import inspect
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from jobkit import __version__
from jobkit_ops import PROJECT
from jobkit_ops.bundle import conda, debian, layers, manifest, oci, portal_layers
from jobkit_ops.bundle.cache import built
from jobkit_ops.bundle.parts import Parts
from jobkit_ops.bundle.pins import PINS, locked_files
from jobkit_ops.system import OpsError, sha256

NODE_PROGRAMS = ("kubeadm", "kubelet", "kubectl")
CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
KUBERNETES_PROGRAMS = (*NODE_PROGRAMS, *CONTROL_PLANE, "kube-proxy")
PATH = f"PATH=/{layers.CONDA}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
WORKBENCH_VARIABLES = (
    f"{PATH}:/opt/workbench/bin",
    "JUPYTER_PATH=/opt/workbench/share/jupyter",
    "JUPYTER_CONFIG_PATH=/opt/workbench/etc/jupyter",
    "JUPYTERLAB_DIR=/opt/workbench/share/jupyter/lab",
    "SHELL=/bin/bash",
)
# As PID 1 of a pod, it must leave on SIGTERM.
PAUSE = ["/busybox", "sh", "-c", "trap 'exit 0' TERM INT; /busybox sleep inf & wait"]


def programs(environment: str, names: tuple[str, ...]) -> Path:
    """Return a folder of these programs, from one of pins.toml's conda environments."""

    def build(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as unpacked:
            conda.unpack_programs(environment, Path(unpacked))
            for name in names:
                shutil.move(Path(unpacked, "bin", name).resolve(), folder / name)

    return built(environment, [locked_files("conda", environment), names], build)


def tools() -> Path:
    """Return a folder with the default Kubernetes and its companions, which the lab and the tests use too."""
    names = (*NODE_PROGRAMS, "helm", *CONTROL_PLANE, "kube-proxy", "coredns", "docker")
    return programs("tools", names)


def environment_for(version: str) -> str:
    """Return the conda environment that holds this minor or exact version of Kubernetes."""
    offered = {name: _conda_version(name, "kubernetes-server") for name in PINS["kubernetes"]["environments"]}
    for environment, exact in offered.items():
        if version in (exact, exact.rpartition(".")[0]):
            return str(environment)
    raise OpsError(
        f"The packages source has Kubernetes {' and '.join(offered.values())}. For {version}, use --source upstream."
    )


def kubernetes(version: str) -> Parts:
    environment = environment_for(version)
    folder = tools() if environment == "tools" else programs(environment, KUBERNETES_PROGRAMS)
    own = {name: _program_layer(environment, folder / name) for name in (*CONTROL_PLANE, "kube-proxy")}
    dns = _program_layer("tools", tools() / "coredns")
    base, tag = _base_layer(), "v" + _conda_version(environment, "kubernetes-server")
    etcd = _debian_layer("etcd", lambda root, gathered: debian.unpack(gathered, "etcd", root))
    images = {
        **{name: image(tag, base, own[name]) for name in CONTROL_PLANE},
        "kube-proxy": image(tag, base, _debian_layer("iptables", layers.iptables), own["kube-proxy"]),
        "etcd": image(debian.RELEASES[debian.DEFAULT_RELEASE]["versions"]["etcd-server"] + "-0", base, etcd),
        "coredns": image("v" + _conda_version("tools", "coredns"), base, dns, Entrypoint=["coredns"]),
        "pause": image("3.10.1", _debian_layer("pause", layers.pause), Entrypoint=PAUSE, User="65535:65535"),
    }
    return Parts(programs={**{name: folder / name for name in NODE_PROGRAMS}, "helm": tools() / "helm"}, images=images)


def platform(tensorflow: bool = False) -> Parts:
    """Return our own images and the network plugins, which are the same whatever the source."""
    python, pytorch = python_layer("platform"), python_layer("pytorch")
    code = _layer("code", _checksums(layers.platform_sources()), layers.platform_code)
    base, runtime = _base_layer(), runtime_layer()
    elastic = pypi_version("adaptdl", "adaptdl")
    client = client_layer()
    workbench = base, pytorch, packages_layer("workbench")
    traefik = _program_layer("gateway", programs("gateway", ("traefik",)) / "traefik")
    more = {"tensorflow": (*workbench, packages_layer("tensorflow"))} if tensorflow else {}
    return Parts(
        programs={"cni-plugins.tar": _cni_plugins()},
        images={
            **{
                name: image(__version__, *contents, client, variables=WORKBENCH_VARIABLES)
                for name, contents in ({"workbench": workbench} | more).items()
            },
            "traefik": image(_conda_version("gateway", "traefik"), base, traefik),
            "jobkit": image(__version__, base, python, runtime, code, client),
            "portal": image(__version__, base, python, *_portal_layers(), code, client),
            "pytorch": image(_conda_version("pytorch", "pytorch"), base, pytorch),
            "adaptdl": image(elastic, base, pytorch, packages_layer("adaptdl")),
            "adaptdl-sched": image(
                elastic,
                base,
                python,
                packages_layer("adaptdl-sched"),
                code,
                variables=["PYTHONPATH=/opt/adaptdl-sched"],
            ),
        },
    )


def _portal_layers() -> list[oci.Layer]:
    recipe, gathered = inspect.getsource(portal_layers), debian.gathered()
    return [
        _program_layer("helm", programs("helm", ("helm",)) / "helm"),
        packages_layer("portal"),
        _layer("xterm", manifest.read(gathered)["files"], lambda root: portal_layers.xterm(root, gathered), recipe),
        _layer("users", _checksums(portal_layers.sources()), portal_layers.users, recipe),
    ]


def _cni_plugins() -> Path:
    """Return a tar file of the standard network plugins. They are static, so any system runs them."""

    def fill(root: Path) -> None:
        with tempfile.TemporaryDirectory() as unpacked:
            conda.unpack_programs("cni", Path(unpacked))
            shutil.copytree(Path(unpacked, "lib/cni"), root, dirs_exist_ok=True)

    return _layer("cni-plugins", locked_files("conda", "cni"), fill, inspect.getsource(_cni_plugins)).archive


def image(tag: str, *contents: oci.Layer, variables: Sequence[str] = (), **config: Any) -> oci.Image:
    by_name = {variable.partition("=")[0]: variable for variable in (PATH, "LANG=C.UTF-8", *variables)}
    return oci.assembled(tag, list(contents), Env=list(by_name.values()), **config)


def python_layer(name: str) -> oci.Layer:
    inputs = [locked_files("conda", name), name in PINS["pypi"] and locked_files("pypi", name)]
    # These take minutes, so an edit elsewhere in layers.py must not count as a new input.
    recipe = [
        inspect.getsource(layers.python_environment),
        inspect.getsource(layers.compile_python),
        layers.SITE_PACKAGES,
    ]
    return _layer(f"{name}-python", inputs, lambda root: layers.python_environment(root, name), recipe)


def client_layer() -> oci.Layer:
    return _layer("client", _checksums(layers.client_sources()), layers.client_code)


def runtime_layer() -> oci.Layer:
    return _debian_layer("runtime", layers.portable_python)


def packages_layer(name: str) -> oci.Layer:
    inputs = [locked_files("pypi", name), name == "adaptdl" and sha256(PROJECT / "jobkit_platform/adaptdl/compat.py")]
    recipe = [inspect.getsource(layers.packages), inspect.getsource(layers.compile_python)]
    return _layer(name, inputs, lambda root: layers.packages(root, name), recipe)


def _layer(name: str, inputs: object, fill: Callable[[Path], None], recipe: object = None) -> oci.Layer:
    def build(folder: Path) -> None:
        root = folder / "root"
        root.mkdir()
        fill(root)
        oci.pack(root, folder / "layer.tar")
        shutil.rmtree(root)

    key = [inputs, recipe or inspect.getsource(layers), inspect.getsource(oci.pack)]
    return _stored(built(name, key, build) / "layer.tar")


def _checksums(sources: dict[str, Path]) -> dict[str, str]:
    return {place: sha256(source) for place, source in sources.items()}


def _stored(archive: Path) -> oci.Layer:
    return oci.Layer(archive, manifest.read(archive.parent)["files"][archive.name])


def _base_layer() -> oci.Layer:
    return _stored(debian.gathered() / "base.tar")


def _debian_layer(name: str, fill: Callable[[Path, Path], None]) -> oci.Layer:
    gathered = debian.gathered()
    return _layer(name, [manifest.read(gathered)["files"], debian.DEBIAN], lambda root: fill(root, gathered))


def _program_layer(environment: str, program: Path) -> oci.Layer:
    return _layer(program.name, locked_files("conda", environment), lambda root: layers.program(root, program))


def pypi_version(group: str, package: str) -> str:
    return next(pin for pin in locked_files("pypi", group) if pin.startswith(f"{package}==")).partition("==")[2]


def _conda_version(environment: str, package: str) -> str:
    names = (Path(file).name.rsplit("-", 2) for file in locked_files("conda", environment))
    return next(version for name, version, _ in names if name == package)
