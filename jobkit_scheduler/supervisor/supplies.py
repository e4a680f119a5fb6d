"""Makes the job's packages and weights available to its program."""

from collections.abc import Callable

from .settings import RUNTIME, Settings


def prepare(settings: Settings, container: dict[str, str], note: Callable[[str], None]) -> None:
    pass


def apply(environment: dict[str, str], settings: Settings) -> None:
    paths = [str(RUNTIME / "python/jobkit_task/boot"), environment.get("PYTHONPATH"), str(RUNTIME / "python")]
    environment["PYTHONPATH"] = ":".join(filter(None, paths))
