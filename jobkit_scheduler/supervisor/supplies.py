"""Makes the job's packages and weights available to its program."""

from . import packages, python_path, weights
from .code import Note
from .settings import Settings


def prepare(settings: Settings, container: dict[str, str], note: Note) -> None:
    if "packages" in settings.supplies:
        packages.build_once(settings, note)
    if "weights" in settings.supplies:
        weights.lay_out_once(settings, container)


def apply(environment: dict[str, str], settings: Settings) -> None:
    python_path.arrange(environment, settings, packages.find(settings))
    if "weights" in settings.supplies:
        weights.point_to_cache(environment, settings)
