"""Makes the job's packages, weights and secret files available to its program."""

from . import packages, python_path, secret_files, weights
from .code import Note
from .settings import Settings


def prepare(settings: Settings, container: dict[str, str], note: Note) -> None:
    secret_files.lay_out()
    if "packages" in settings.supplies:
        packages.build_once(settings, note)
    if "weights" in settings.supplies:
        weights.lay_out_once(settings, container)


def apply(environment: dict[str, str], settings: Settings) -> None:
    environment.pop(secret_files.MASKED, None)
    python_path.arrange(environment, settings, packages.find(settings))
    if "weights" in settings.supplies:
        weights.point_to_cache(environment, settings)
