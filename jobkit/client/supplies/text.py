"""Reads a text file in whichever encoding an editor or a shell saved it."""

from pathlib import Path

from charset_normalizer import from_bytes

from jobkit.errors import InvalidJob

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_text(path: Path) -> str:
    try:
        # Version pins and hashes do not look like any language, so no reading is too odd to be taken.
        text = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=100, language_threshold=1).best()
    except OSError as error:
        raise InvalidJob(f"Cannot read {path}: {error.strerror}.") from error
    if text is None:
        raise InvalidJob(f"{path} is not text. Save it as UTF-8.")
    return "\n".join(str(text).replace("\ufeff", "").replace("\xa0", " ").rstrip("\x1a\0").splitlines()) + "\n"
