"""Reads a text file in whichever encoding an editor or a shell saved it."""

import json
from pathlib import Path

from jobkit.errors import InvalidJob


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InvalidJob(f"Cannot read {path}: {error.strerror}.") from error
    # Like JSON, these files are ASCII but for their comments, so the same test tells UTF-8 from UTF-16.
    text = data.decode(json.detect_encoding(data), "replace")
    return "\n".join(text.replace("\ufeff", "").replace("\xa0", " ").rstrip("\x1a\0").splitlines()) + "\n"
