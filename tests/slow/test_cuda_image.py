"""The CUDA images, unpacked from their layers and run with no network. It needs no GPU, and 20 GB of disk."""

import gzip
import hashlib
import json
import shutil
from dataclasses import replace

import pytest

from jobkit_ops.bundle import cuda, oci
from jobkit_ops.lab import requirements
from tests.support import cannot_run, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]
REPORT = """
import json, torch, torch.distributed
print(json.dumps({
    "cuda": torch.version.cuda,
    "nccl": torch.distributed.is_nccl_available() and torch.cuda.nccl.version(),
    "architectures": torch._C._cuda_getArchFlags().split(),
    "sum": float(torch.ones(3).numpy().sum()),
}))
"""


@pytest.fixture(scope="module")
def images():
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    return cuda.parts().images


@pytest.fixture(scope="module")
def inside(images, tmp_path_factory):
    """Return a function that runs a command in one of the images, as a user who is not root."""
    folder = tmp_path_factory.mktemp("image")
    shared = images[cuda.IMAGE].layers
    assert all(image.layers[: len(shared)] == shared for image in images.values())
    for name, layers in ({"shared": shared} | {name: it.layers[len(shared) :] for name, it in images.items()}).items():
        (folder / name).mkdir()
        for layer in layers:
            run("tar", "--extract", "--file", layer.archive, "--directory", folder / name)
    (folder / "root").mkdir()

    def inside(*command, image=cuda.IMAGE):
        mounts = f"mount -t overlay overlay -o lowerdir={image}:shared root && mount -t proc proc root/proc"
        mounts += " && mount -t tmpfs tmpfs root/tmp && mount -t tmpfs tmpfs root/dev/shm"
        variables = [*json.loads(images[image].settings)["config"]["Env"], "HOME=/tmp"]
        enter = ("chroot", "--userspec=nobody", "root", "env", "--ignore-environment", *variables)
        isolated = ("unshare", "--net", "--mount", "--pid", "--fork", "sh", "-c", f'{mounts} && exec "$@"', "sh")
        return run(*isolated, *enter, *command, cwd=folder).stdout

    yield inside
    shutil.rmtree(folder)


def test_torch_is_the_cuda_build_that_the_manifest_describes(images, inside):
    found, facts = json.loads(inside("python", "-c", REPORT)), images[cuda.IMAGE].facts
    assert (found["cuda"], found["sum"]) == (facts["cuda"], 3)
    assert found["nccl"][0] == 2
    assert found["architectures"] == [f"sm_{name.replace('.', '')}" for name in facts["architectures"]]


def test_nccl_can_load_libibverbs_and_its_provider_for_nvidias_cards(inside):
    load = "import ctypes; print(ctypes.CDLL('libibverbs.so.1').ibv_get_device_list, ctypes.CDLL('libmlx5.so.1'))"
    assert "libmlx5" in inside("python", "-c", load)
    assert inside("cat", "/etc/libibverbs.d/mlx5.driver") == "driver mlx5\n"


def test_pip_torchrun_and_torch_compile_work(inside):
    assert "No broken requirements" in inside("pip", "check")
    assert "--nproc-per-node" in inside("torchrun", "--help")
    compiled = "import torch, triton; print(torch.compile(lambda x: (x * 2).sum())(torch.ones(4)).item())"
    assert inside("python", "-c", compiled) == "8.0\n"


def test_the_workbench_has_jupyterlab_beside_that_build(inside):
    imports = "import jupyterlab, tensorboard.main, kserve, jobkit, torch; print(torch.version.cuda)"
    assert inside("python", "-c", imports, image="workbench-cuda").strip() == cuda.CUDA["cuda"]


def test_adaptdl_imports_beside_that_build(inside):
    imports = "import adaptdl.torch, torch; print(torch.version.cuda)"
    assert inside("python", "-c", imports, image="adaptdl-cuda").strip() == cuda.CUDA["cuda"]


def test_the_layers_are_as_the_settings_say_and_none_is_huge(images, tmp_path):
    image = images[cuda.IMAGE]
    smallest = min(
        (layer for layer in image.layers if layer.unpacked_checksum), key=lambda it: it.archive.stat().st_size
    )
    with gzip.open(smallest.archive) as contents:
        unpacked = f"sha256:{hashlib.file_digest(contents, 'sha256').hexdigest()}"
    assert json.loads(image.settings)["rootfs"]["diff_ids"][image.layers.index(smallest)] == unpacked
    assert max(layer.archive.stat().st_size for layer in image.layers) < 1.2e9
    entry = oci.write_layout(tmp_path, {cuda.IMAGE: replace(image, layers=[])})[cuda.IMAGE]
    assert {"cuda", "min_driver", "architectures"} < entry.keys()
