"""Warns, as a task with GPUs starts, if its image cannot use them. It reads files, since importing PyTorch is slow."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from jobkit.model.volume import GPU_WARNING

from . import volume
from .code import Note
from .python_hooks import site_folders
from .settings import Settings

# The oldest branch of the driver that runs each major version of CUDA.
DRIVERS = {11: 450, 12: 525, 13: 580}
# With one of these beside it, a PyTorch for CPUs may be there only to load data.
OTHER_FRAMEWORKS = (
    "jax_cuda*",
    "cupy*",
    "tensorflow-[0-9]*",
    "tensorflow_gpu*",
    "onnxruntime_gpu*",
    "paddlepaddle_gpu*",
)


def warn(settings: Settings, environment: Mapping[str, str], note: Note) -> None:
    def check() -> None:
        if problem := find_problem(environment):
            note(f"warning: {problem}")
            (settings.folder / f"{GPU_WARNING}{settings.attempt}").write_text(problem)

    # A task has such a device only if it was granted a GPU, and a real one.
    if any(Path("/dev").glob("nvidia[0-9]*")):
        volume.best_effort(check, volume.BRIEF_SECONDS)


def find_problem(environment: Mapping[str, str], root: Path = Path("/")) -> str | None:
    sites = list(_sites(environment))
    cuda, subject = environment.get("CUDA_VERSION", ""), "This image"
    if torch := next((site / "torch" for site in sites if (site / "torch/version.py").is_file()), None):
        built = re.search(r"^cuda\b[^=\n]*= *['\"]?([\w.]+)", _read(torch / "version.py"), re.MULTILINE)
        if built and built[1] != "None":
            cuda, subject = built[1], f"The PyTorch in {torch.parent}"
        elif built and not any(any(site.glob(pattern)) for site in sites for pattern in OTHER_FRAMEWORKS):
            return (
                f"The PyTorch in {torch.parent} is built without CUDA, so it cannot use this job's GPUs. Use an image "
                "or requirements with a CUDA build. If the job names neither, ask your operator for the image for GPUs."
            )
    major = re.match(r"\d+", cuda)
    driver = re.search(r"\b(\d{3,})\.\d+[.\d]*", _read(root / "proc/driver/nvidia/version"))
    # NVIDIA's images bring a newer driver library of their own, which serves on some cards.
    if not (major and driver) or any(root.glob("usr/local/cuda/compat/**/libcuda.so.*")):
        return None
    needed = DRIVERS.get(min(int(major[0]), max(DRIVERS)), 0)
    if int(driver[1]) >= needed:
        return None
    return (
        f"{subject} is built for CUDA {cuda}, which needs driver {needed} or newer. The host has {driver[0]}, so it "
        "cannot use this job's GPUs. Use a build for an older CUDA, or ask your operator for a newer driver."
    )


def _sites(environment: Mapping[str, str]) -> Iterator[Path]:
    """Yield the folders in which the task's Python looks for packages, in its own order."""
    for variable in ("PYTHONPATH", "JOBKIT_PACKAGES"):
        yield from (Path(folder) for folder in environment.get(variable, "").split(":") if folder.startswith("/"))
    found = (shutil.which(name, path=environment.get("PATH")) for name in ("python", "python3"))
    if python := next(map(Path, filter(None, found)), None):
        if (python.parent.parent / "pyvenv.cfg").exists():
            yield from site_folders(python.parent.parent)
        else:
            prefix, version = python.resolve().parent.parent, python.resolve().name
            yield Path(environment.get("HOME", "/root"), ".local/lib", version, "site-packages")
            yield prefix / "local/lib" / version / "dist-packages"  # Debian's pip installs here.
            yield from site_folders(prefix)


def _read(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace")
    return ""
