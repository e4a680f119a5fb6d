"""Reads text as people save it, and guesses what a misspelt word was meant to be."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from jobkit.errors import InvalidJob


def decode(data: bytes) -> str:
    """Return UTF-8, UTF-16 or UTF-32 as text with plain newlines. Bytes in another encoding become U+FFFD."""
    # These files begin with ASCII, as JSON does. A statistical guess would silently garble short files.
    text = data.decode(json.detect_encoding(data), "replace")
    # Files that were joined have a byte order mark in the middle. Old Windows tools end a file with Ctrl-Z.
    return re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r\r\n|\r\n?", "\n", text)).rstrip("\x1a\0")


def read_text(path: Path) -> str:
    """Return a file of lines, such as a list of packages. Spaces pasted from a web page become plain spaces."""
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        raise InvalidJob(f"Cannot read {path}: {error.strerror}.") from error
    return "\n".join(text.replace("\ufeff", "").replace("\xa0", " ").splitlines()) + "\n"


def folded(text: object) -> str:
    """Return the text in lower case, and without the wide letters that a Chinese keyboard can slip into."""
    return unicodedata.normalize("NFKC", str(text)).strip().lower()


def closest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """Return the known name that is most like the word, in any letter case, or None if none is alike enough."""
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(folded(word[:100]), spellings, 1, likeness)
    return spellings[close[0]] if close else None


def suggestion(word: str, known: Iterable[str], what: str = "choices") -> str:
    """Return a sentence that offers the closest name, or else lists the known names."""
    names = list(known)
    if close := closest(word, names):
        return f"Did you mean {close!r}?"
    return f"The {what} here are: {', '.join(names)[:400]}." if names else f"There are no {what}."
