"""Gathers everything that is wrong with a config, so that one run shows it all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from jobkit.errors import JobkitError
from jobkit.text import closest
from jobkit_formats.documents import Location

MAX_ERRORS_SHOWN = 30


class InvalidConfig(JobkitError):
    """The message has one mistake on each line."""


@dataclass
class Report:
    # This puts the file and line before a message.
    locate: Callable[[Location, str], str]
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def error(self, where: Location, message: str) -> None:
        self.errors.append(self.locate(where, message))

    def warn(self, where: Location, message: str) -> None:
        if (warning := self.locate(where, message)) not in self.warnings:
            self.warnings.append(warning)

    def stop_if_wrong(self) -> None:
        if errors := list(dict.fromkeys(self.errors)):
            hidden = len(errors) - MAX_ERRORS_SHOWN
            raise InvalidConfig("\n".join(errors[:MAX_ERRORS_SHOWN] + [f"… and {hidden} more."] * (hidden > 0)))


def choices(word: str, known: Iterable[str]) -> str:
    """Return the advice for a name that does not exist."""
    names = sorted(known)
    if match := closest(word, names):
        return f"Did you mean {match}?"
    return f"Choose from: {', '.join(names[:12])}." if names else "There are none."
