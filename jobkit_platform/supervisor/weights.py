"""Lays out the job's models as a Hugging Face cache. Libraries can write in it, but not to the weights."""

import os
from contextlib import suppress
from pathlib import Path

from jobkit.model.volume import INTERNAL
from jobkit_platform.common.portable.storage import blob_path

from .code import make_once, read_listing
from .settings import Settings

# Older libraries read these before HF_HUB_CACHE.
OLDER_NAMES = ("HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE", "SENTENCE_TRANSFORMERS_HOME")


def _cache(settings: Settings) -> Path:
    return settings.folder / ".huggingface" / f"hub-{settings.supplies['weights'][:12]}"


def _usual_home(environment: dict[str, str]) -> Path:
    caches = environment.get("XDG_CACHE_HOME") or f"{environment.get('HOME', '')}/.cache"
    return Path(environment.get("HF_HOME") or f"{caches}/huggingface")


def lay_out_once(settings: Settings, container: dict[str, str]) -> None:
    def fill(cache: Path) -> None:
        try:
            listing = read_listing(settings.volume, settings.supplies["weights"])
        except FileNotFoundError as error:
            raise OSError("the job's models are no longer on your volume; submit it again") from error
        for name, entry in listing["files"].items():
            blob = blob_path(settings.volume, entry["sha256"]).relative_to(settings.volume / INTERNAL)
            _place(cache, name).symlink_to(settings.supplies["view"] / blob)
        for name, commit in listing["refs"].items():
            _place(cache, name).write_text(commit)
        for name, model in listing["aliases"].items():
            with suppress(FileExistsError):
                _place(cache, name).symlink_to(model)

    make_once(_cache(settings), fill)
    # What the image or the user has in the cache that this one replaces can still be loaded.
    usual = next(filter(None, map(container.get, ("HF_HUB_CACHE", *OLDER_NAMES))), _usual_home(container) / "hub")
    for repository in Path(usual).glob("*--*"):
        with suppress(FileExistsError):
            (_cache(settings) / repository.name).symlink_to(repository.absolute())


def _place(cache: Path, name: str) -> Path:
    if not (path := cache / name).parent.resolve().is_relative_to(cache.resolve()):
        raise OSError(f"{name} lies outside the models' folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def point_to_cache(environment: dict[str, str], settings: Settings) -> None:
    cache = _cache(settings)
    environment.update(dict.fromkeys(["HF_HUB_CACHE", *filter(environment.get, OLDER_NAMES)], str(cache)))
    # Otherwise each file is first asked for at the Hub, with retries.
    environment.setdefault("HF_HUB_OFFLINE", "1")
    # Data sets and a model's own modules are written there.
    home = _usual_home(environment).absolute()
    if not os.access(next(filter(os.path.exists, (home, *home.parents))), os.W_OK):
        environment["HF_HOME"] = str(cache.parent)
