"""Arranges sys.path as a task's Python starts. Any Python 3 may run this, so it keeps to old syntax."""

import os
import site
import sys

# A .pth file runs this without giving it a __file__.
HERE = os.path.dirname(os.environ.get("JOBKIT_PYTHON_START", ""))
TASK_LIBRARY = os.path.normpath(os.path.join(HERE, "../../../python"))


def keep_jobkit_task() -> None:
    boot = os.path.join(TASK_LIBRARY, "jobkit_task", "boot")
    if boot not in sys.path:
        # The open file tells the supervisor that this Python has the hooks, which its PYTHONPATH does not show.
        os.open(os.path.join(HERE, "sitecustomize.py"), os.O_RDONLY)
    sys.path[:] = [boot] + [folder for folder in sys.path if folder != boot]
    if TASK_LIBRARY not in sys.path:
        sys.path.append(TASK_LIBRARY)


def add_packages() -> None:
    """They go after the standard library and before the image's packages, and only in the Python that they are for."""
    folders = os.environ.get("JOBKIT_PACKAGES", "").split(":")
    image_sites = os.environ.get("JOBKIT_IMAGE_SITES", "").split(":")
    own_sites = site.getsitepackages() if hasattr(site, "getsitepackages") else sys.path
    if not folders[0] or folders[0] in sys.path or image_sites[0] not in own_sites:
        return
    before = list(sys.path)
    place = next((place for place, folder in enumerate(before) if folder in image_sites), len(before))
    sys.path[place:place] = folders
    site.addsitedir(folders[0])  # for the packages' own .pth files


def run_next_sitecustomize() -> None:
    """Python runs only the first that it finds, and the image or the job may have one."""
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    later = sys.path[sys.path.index(HERE) + 1 :] if HERE in sys.path else []
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in later if folder != HERE])
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


add_packages()
if __name__ == "jobkit_start":
    keep_jobkit_task()
else:
    run_next_sitecustomize()
