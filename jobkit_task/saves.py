"""The saves of one training call. Each is a folder that gets its name only once every rank has filled it."""

from __future__ import annotations

import os
import pickle
import re
import shutil
import sys
from pathlib import Path
from typing import Any, Callable, NamedTuple

from .files import renew_lease, scratch_beside
from .nfs import flush, flush_tree, refresh, unless_vanished
from .ranks import Ranks

NAME = re.compile(r"(\d+)-(step|finished)-(\d+)")
KEPT = 2
# PyTorch numbers no more devices than this.
MOST_GPUS = 128


class SaveFailed(Exception):
    """Some rank could not write its part. The earlier saves are untouched."""


class Save(NamedTuple):
    number: int
    step: int
    finished: bool
    folder: Path

    @property
    def world_size(self) -> int:
        return len(list(self.folder.glob("rank-*.pt")))

    @property
    def time(self) -> float:
        return (self.folder / "rank-0.pt").stat().st_mtime

    def state_of(self, rank: int) -> dict[str, Any]:
        """Return a rank's state. A rank that did not exist at the time gets that of rank 0, but no random state."""
        existed = rank < self.world_size
        state: dict[str, Any] = load(self.folder / f"rank-{rank if existed else 0}.pt", onto_own_gpu=True)
        return state if existed else {**state, "random": None}


def saves_in(folder: Path) -> list[Save]:
    """Return the complete saves, oldest first."""
    names = filter(None, map(NAME.fullmatch, os.listdir(folder)))
    return sorted(Save(int(name[1]), int(name[3]), name[2] == "finished", folder / name[0]) for name in names)


def write_save(folder: Path, ranks: Ranks, step: int, finished: bool, write: Callable[[Path], dict[str, Any]]) -> Path:
    """Make a save, on every rank. `write` fills the folder that it is given, and returns this rank's own state."""
    scratch = ranks.from_first(lambda: _make_scratch(folder))
    failure = None
    try:
        own_file = scratch / f"rank-{ranks.rank}.pt"
        refresh(scratch)
        dump(write(scratch), own_file)
        flush(own_file)
        # Rank 0 cannot flush what a sharded model's rank has written on the NFS server itself.
        for path in scratch.rglob("*") if ranks.rank else ():
            with unless_vanished():
                if not path.match("rank-*.pt"):
                    flush(path)
    except Exception as error:
        failure = f"{type(error).__name__}: {error}"
    failures = list(filter(None, ranks.gather(failure)))

    def publish() -> Path:
        try:
            if failures:
                raise SaveFailed(failures[0])
            return _publish(scratch, step, finished)
        except OSError as error:
            raise SaveFailed(str(error)) from None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    return ranks.from_first(publish)


def _make_scratch(folder: Path) -> Path:
    """Make the save's folder before the other ranks hear its name, so that no host caches that it is missing."""
    scratch = scratch_beside(folder / "save")
    try:
        scratch.mkdir()
    except OSError as error:
        raise SaveFailed(str(error)) from None
    return scratch


def _publish(scratch: Path, step: int, finished: bool) -> Path:
    flush_tree(scratch)
    earlier = saves_in(scratch.parent)
    number = earlier[-1].number + 1 if earlier else 1
    target = scratch.with_name(f"{number}-{'finished' if finished else 'step'}-{step}")
    renew_lease()
    scratch.rename(target)
    flush(target.parent)
    for save in earlier if finished else earlier[: 1 - KEPT]:
        # It loses its name first, so that a half-deleted save is never loaded.
        doomed = scratch_beside(save.folder)
        save.folder.rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)
    return target


def dump(value: object, path: Path) -> None:
    with path.open("wb") as file:
        if "torch" in sys.modules:
            sys.modules["torch"].save(value, file)
        else:
            pickle.dump(value, file)


def load(path: Path, onto_own_gpu: bool = False) -> Any:
    """Load a file that may hold any object, which is safe because the job itself wrote it."""
    with path.open("rb") as file:
        is_pytorch_archive = file.read(2) == b"PK"
        file.seek(0)
        if not is_pytorch_archive:
            return pickle.load(file)
        import torch

        # With a function here, PyTorch would refuse its own subclasses of Tensor, such as sharded and quantised ones.
        places: Any = "cpu"
        if onto_own_gpu and torch.cuda.device_count():
            gpus = [torch.device("cuda", index) for index in range(MOST_GPUS)]
            places = dict.fromkeys([*gpus, *map(str, gpus)], "cuda")
        return torch.load(file, map_location=places, weights_only=False)
