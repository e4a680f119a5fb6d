"""Python environments with the oldest and the newest libraries that the hooks are said to handle."""

from functools import cache

from jobkit_ops.bundle import conda
from jobkit_ops.bundle.cache import built
from jobkit_ops.bundle.pins import locked_files
from jobkit_ops.system import run

LIBRARIES = {
    "oldest": "transformers==4.47.0 accelerate==1.1.0 peft==0.13.2 pytorch-lightning==2.2.0.post0 setuptools<80",
    "last-4": "transformers==4.57.6 accelerate==1.12.0",
    "newest": "transformers==5.27.1 accelerate==1.16.0 peft==0.22.0 lightning==2.6.6 pytorch-lightning==2.6.6",
}


@cache
def pytorch(pinned="pytorch"):
    """A PyTorch that is built for CPUs, by default that of the default image."""

    def install(folder):
        conda.install(pinned, folder / "conda", runs_at=str(folder / "conda"))

    return built(f"trainers-{pinned}", locked_files("conda", pinned), install) / "conda/bin/python"


@cache
def python_with(libraries):
    wanted = LIBRARIES[libraries].split()

    def install(folder):
        run(pytorch(), "-B", "-m", "venv", "--system-site-packages", "--without-pip", folder)
        # With this pin, pip fails rather than fetch another PyTorch.
        torch = run(pytorch(), "-Bc", "import importlib.metadata as it; print('torch==' + it.version('torch'), end='')")
        run(folder / "bin/python", "-B", "-m", "pip", "install", "--no-compile", torch, *wanted)

    return built(f"trainers-{libraries}", [str(pytorch()), wanted], install) / "bin/python"
