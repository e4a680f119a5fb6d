"""Runs at the start of every Python in a task, and hooks a stock trainer or launcher if the program ever imports one.

Any Python must be able to run this file, even 2.7, so it has type comments and imports nothing new.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

TRAINER_MODULES = ("transformers.trainer", "lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")
# fmt: off
LAUNCHER_MODULES = (
    "accelerate.state", "accelerate.commands.utils", "deepspeed.launcher.runner", "lightning.fabric.fabric",
    "lightning_fabric.fabric", "lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer",
)
# fmt: on
# This maps a library's module to those of ours that hook it.
HOOKS = {}  # type: dict[str, list[str]]


class Finder:
    """Leaves the search to the other finders, and adds one step to the loading of a module that we hook."""

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name not in HOOKS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = HookingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class HookingLoader:
    def __init__(self, loader):
        # type: (Any) -> None
        self._loader = loader

    def __getattr__(self, name):
        # type: (str) -> Any
        return getattr(self._loader, name)

    def exec_module(self, module):
        # type: (Any) -> None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for ours in HOOKS[module.__spec__.name]:
            try:
                __import__(ours)
                sys.modules[ours].hook(module)
            except Exception as error:
                sys.stderr.write("jobkit: " + ours + " is off, because it did not load: " + repr(error) + "\n")


def run_the_next_sitecustomize():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", str(error).split()[-1]) != "sitecustomize":
            raise
    finally:
        # The import that is running this file expects to find a module under its name.
        sys.modules.setdefault("sitecustomize", this_module)


if os.environ.get("JOBKIT_AUTOSAVE_SECONDS", "").strip("0."):
    HOOKS.update((name, ["jobkit_task.trainers"]) for name in TRAINER_MODULES)
if os.environ.get("JOBKIT_LAUNCHERS"):
    for library in LAUNCHER_MODULES:
        HOOKS.setdefault(library, []).append("jobkit_task.launchers")
if os.environ.get("ADAPTDL_SUPERVISOR_URL") and sys.version_info[:2] >= (3, 7):
    HOOKS.update((name, ["jobkit_task.elastic"]) for name in ("adaptdl.torch", "adaptdl.sched_hints"))
if os.environ.get("JOBKIT_SHARED_FILES") and sys.version_info[:2] >= (3, 7):
    from jobkit_task import shared_files

    shared_files.watch()
    HOOKS.update((name, ["jobkit_task.shared_files"]) for name in shared_files.WRITERS)
# Python 2 has another protocol for finders, and no trainer that could be hooked.
if HOOKS and sys.version_info[0] > 2:
    sys.meta_path.insert(0, Finder())
if __name__ == "sitecustomize":
    run_the_next_sitecustomize()
