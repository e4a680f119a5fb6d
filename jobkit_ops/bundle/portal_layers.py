"""What the portal's image has beyond the platform's."""

import shutil
import tempfile
from pathlib import Path

from jobkit_ops import PROJECT, ROOT
from jobkit_ops.bundle import debian
from jobkit_ops.bundle.layers import SITE_PACKAGES

XTERM_FILES = (
    "nodejs/xterm/lib/xterm.js",
    "nodejs/xterm/css/xterm.css",
    "nodejs/xterm-addon-fit/lib/xterm-addon-fit.js",
    "doc/node-xterm/copyright",
)


def sources() -> dict[str, Path]:
    """Return the users' chart and the rules for their rights, by their places in the image."""
    rules = {f"{SITE_PACKAGES}/{file.relative_to(PROJECT)}": file for file in PROJECT.glob("jobkit_ops/users/*.py")}
    chart = {f"opt/jobkit/{file.relative_to(ROOT)}": file for file in ROOT.glob("charts/users/**/*.*")}
    return rules | chart


def users(root: Path) -> None:
    for place, source in sources().items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / place)


def xterm(root: Path, gathered: Path) -> None:
    """Add the terminal that runs in the browser, with its licence."""
    (folder := root / "opt/jobkit/xterm").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as unpacked:
        debian.unpack(gathered, "portal", Path(unpacked))
        for name in XTERM_FILES:
            shutil.copy(Path(unpacked, "usr/share", name), folder)
