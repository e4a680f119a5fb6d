"""Puts jobkit_task, its hooks and the job's packages on Python's path, in a way that outlasts `PYTHONPATH=. python`.

The work is done by python_start/sitecustomize.py as each Python starts. It is run by a .pth file, or through
PYTHONPATH where no such file can be written.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from .packages import Packages
from .python_hooks import BOOT, START, site_folders, write_pth
from .settings import RUNTIME, Settings

# Every task can write here, and no other pod sees it.
SPARE_USER_BASE = "/dev/shm/.jobkit-python"


def arrange(environment: dict[str, str], settings: Settings, packages: Packages | None) -> None:
    ours = [RUNTIME / BOOT, *([START.parent] if packages else [])]
    paths = [*map(str, ours), environment.get("PYTHONPATH"), str(RUNTIME / "python")]
    environment["PYTHONPATH"] = ":".join(filter(None, paths))
    environment["JOBKIT_PYTHON_START"] = str(START)
    if packages:
        _add_packages(environment, packages)
    if settings.supplies.get("ownsPython"):
        for python in _pythons(environment, packages):
            if not python.resolve().is_relative_to(settings.volume):
                _install_pth(python, environment)


def _add_packages(environment: dict[str, str], packages: Packages) -> None:
    """Add the job's packages. On PYTHONPATH they would hide the standard library, and reach every other Python."""
    environment["JOBKIT_PACKAGES"] = ":".join(map(str, (packages.folder, *packages.sources)))
    environment["JOBKIT_IMAGE_SITES"] = ":".join(packages.sites)
    # Their commands come before the image's, but after those that the job has put in front.
    search_path = environment.get("PATH", os.defpath).split(":")
    place = next((place for place, folder in enumerate(search_path) if folder in packages.search_path), 0)
    environment["PATH"] = ":".join([*search_path[:place], str(packages.folder / "bin"), *search_path[place:]])
    if (extensions := packages.folder / "share/jupyter").is_dir():
        environment["JUPYTER_PATH"] = ":".join(filter(None, [environment.get("JUPYTER_PATH"), str(extensions)]))


def _pythons(environment: dict[str, str], packages: Packages | None) -> Iterator[Path]:
    """Yield the Pythons that the task is likely to use. They are not run, because that would delay every task."""
    yield from [Path(packages.python)] if packages else []
    for name in ("python", "python3"):
        found = (Path(folder, name) for folder in environment.get("PATH", os.defpath).split(":") if folder[:1] == "/")
        if python := next(filter(os.path.isfile, found), None):
            yield python


def _install_pth(python: Path, environment: dict[str, str]) -> None:
    is_venv = os.path.exists(python.parent.parent / "pyvenv.cfg")
    prefix = (python if is_venv else python.resolve()).parent.parent
    if sum(map(write_pth, site_folders(prefix))):
        return
    # The image is not ours to write in, so the user's own site folder has to do.
    named = environment.get("PYTHONUSERBASE")
    usual = named or f"{environment.get('HOME', '')}/.local"
    for base in (usual, *([] if named or os.path.exists(f"{usual}/lib") else [SPARE_USER_BASE])):
        if sum(write_pth(Path(base, "lib", it.name, "site-packages")) for it in prefix.glob("lib/python3.*")):
            environment.update({} if base == usual else {"PYTHONUSERBASE": base})
            return
