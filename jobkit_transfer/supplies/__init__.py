"""Gets a job's Python packages and model weights from its user's machine onto their volume.

`packages` and `weights` are the ways in. Import them only for a job that needs them, because they are slow to load.
"""

from pathlib import Path

from jobkit.text import read_text


def read_settings(path: Path) -> str:
    """Return the text without what an editor or a web page adds. Stored memos are named by a checksum of this."""
    return "\n".join(read_text(path).replace("\ufeff", "").replace("\xa0", " ").splitlines()) + "\n"
