"""Packs each installed distribution as a zip file that is the same whoever installed it, and wherever."""

import csv
import io
import json
import re
import shutil
import zipfile
from collections.abc import Iterable
from importlib.metadata import PathDistribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from installer.scripts import Script

from jobkit_transfer.supplies.sources import Identity

# These tell of this machine, and direct_url.json can hold a password.
LEFT_OUT = re.compile(r"[^/]+\.dist-info/(RECORD|REQUESTED|direct_url\.json|uv_\w+\.json)")
# uv starts a script through sh when the path of its Python is long or has a space.
SHEBANG = re.compile(rb"\A#!(/bin/sh\n'''exec' .*\n' '''|.*python.*)\n")
# The supervisor puts the image's Python in its place.
ANY_PYTHON = b"#!python\n"


def origin(distribution: PathDistribution) -> Path | None:
    """Return the file or folder on this machine that it was installed from, if any."""
    url = urlsplit(json.loads(distribution.read_text("direct_url.json") or "{}").get("url", ""))
    return Path(url2pathname(url.path)) if url.scheme == "file" else None


def was_compiled_here(distribution: PathDistribution) -> bool:
    """A published wheel says which systems it runs on. One that was built here runs on this machine only."""
    platforms = re.findall(r"(?m)^Tag: .*-(\S+)", distribution.read_text("WHEEL") or "")
    is_portable = any(re.match("any|manylinux|musllinux", platform) for platform in platforms)
    return distribution.read_text("uv_build.json") is not None and not is_portable


def write_dist_info(root: Path, name: str, version: str, headers: Iterable[str], files: dict[str, str]) -> Path:
    folder = root / f"{re.sub('[-_.]+', '_', name).lower()}-{version}.dist-info"
    folder.mkdir(parents=True)
    files = files | {
        "METADATA": "\n".join(["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers, ""]),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files["RECORD"] = "".join(f"{folder.name}/{file},,\n" for file in (*files, "RECORD"))
    for file, text in files.items():
        (folder / file).write_text(text, encoding="utf-8")
    return folder


def describe(project: Identity, root: Path) -> PathDistribution:
    """Return a distribution with the project's version and commands, and none of its code."""
    groups = sorted({point.group for point in project.entry_points})
    sections = (
        f"[{group}]\n" + "".join(f"{it.name} = {it.value}\n" for it in project.entry_points if it.group == group)
        for group in groups
    )
    files = {"entry_points.txt": "".join(sections)}
    return PathDistribution(write_dist_info(root, project.name, project.version, [], files))


def pack(distribution: PathDistribution, archive: Path) -> Path:
    commands = {
        f"bin/{point.name}": Script(point.name, point.module, point.attr, "console").generate("python", "posix")[1]
        for point in distribution.entry_points
        if point.group in ("console_scripts", "gui_scripts") and point.attr
    }
    listed = {row[0] for row in csv.reader((distribution.read_text("RECORD") or "").splitlines()) if row}
    (record,) = (name for name in listed if re.fullmatch(r"[^/]+\.dist-info/RECORD", name))
    names = sorted(
        {name for name in listed if not LEFT_OUT.fullmatch(name) and ".." not in name.split("/")} | {*commands}
    )
    with zipfile.ZipFile(archive, "w") as packed:
        for name in names:
            path = Path(str(distribution.locate_file(name)))
            if name in commands:
                packed.writestr(_entry(name, True), commands[name])
            elif name.startswith("bin/") and path.is_file():
                packed.writestr(_entry(name, True), SHEBANG.sub(ANY_PYTHON, path.read_bytes()))
            elif path.is_file():
                entry = _entry(name, bool(path.stat().st_mode & 0o100))
                entry.file_size = path.stat().st_size
                with path.open("rb") as source, packed.open(entry, "w") as target:
                    shutil.copyfileobj(source, target, 1 << 20)
        csv.writer(rows := io.StringIO(), lineterminator="\n").writerows((name, "", "") for name in (*names, record))
        packed.writestr(_entry(record, False), rows.getvalue())
    return archive


def _entry(name: str, executable: bool) -> zipfile.ZipInfo:
    """Return a zip entry with the default date, so that the archive does not depend on the time."""
    entry = zipfile.ZipInfo(name)
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, (0o100755 if executable else 0o100644) << 16
    # The default level takes three times as long. Python 3.11 has no public name for this.
    entry._compresslevel = 1  # type: ignore[attr-defined]
    return entry
