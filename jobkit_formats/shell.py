"""Reads commands and variables as people type them. The supervisor's `shell` and `expansion` are the other half."""

import re
import shlex

# The supervisor knows this beginning, and brings a shell for an image that has no bash.
STRICT_BASH = ["bash", "-eo", "pipefail", "-c"]
# This stands before the name of a variable whose value the supervisor fills in.
EXPAND_PREFIX = "JOBKIT_EXPAND_"
_REFERENCE = re.compile(r"(\\)?\$(?:[A-Za-z_]\w*|\{[A-Za-z_]\w*(?::-[^}]*)?\})", re.ASCII)
_NO_BREAK_SPACES = re.compile("[\xa0\u2007\u202f]+")


def from_text(text: str) -> list[str]:
    return [*STRICT_BASH, _NO_BREAK_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)]


def as_text(command: list[str]) -> list[str] | str:
    """Return the text that gives this command, or the command itself if no text does."""
    return command[-1] if from_text(command[-1]) == command else command


def from_words(words: list[str]) -> list[str] | str:
    """Return the command that follows `--`. One word that had to be quoted is a line for the shell."""
    if len(words) == 1 and shlex.quote(words[0]) != words[0]:
        return words[0]
    # The user's own shell took a pasted no-break space for a letter. A word with real spaces was quoted on purpose.
    parts = ([word] if " " in word or not word else filter(None, _NO_BREAK_SPACES.split(word)) for word in words)
    return [part for word in parts for part in word]


def refers_to_variables(value: str) -> bool:
    return any(not found[1] for found in _REFERENCE.finditer(value))


def escaped(value: str) -> str:
    """Protect each `$NAME` in a value that comes from a system that fills in no variables."""
    return _REFERENCE.sub(lambda found: f"{found[1] or ''}\\{found[0].removeprefix(found[1] or '')}", value)


def unescaped(value: str) -> str:
    return _REFERENCE.sub(lambda found: found[0].removeprefix(found[1] or ""), value)
