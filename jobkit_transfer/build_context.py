"""Gives Docker a folder to build from that has no secrets in it."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import PathSpec

from jobkit.progress import Progress, briefly
from jobkit.text import read_text
from jobkit_transfer.project import checksum_of
from jobkit_transfer.secrets import archives, link_to, recognising

# Docker reads these itself.
OWN_FILES = ("Dockerfile", ".dockerignore", "Dockerfile.dockerignore")


@dataclass(frozen=True)
class Context:
    folder: Path
    secrets: dict[str, bytes]
    """These are the files that the image has only links to."""
    flags: list[str]
    """These hand Docker the secret files that the Dockerfile mounts while it builds."""


def prepare(folder: Path, scratch: Path, progress: Progress) -> Context:
    """A folder with no secrets is used as it is. Any other is copied into `scratch`."""
    dockerfile = read_text(folder / "Dockerfile").replace("\\\n", " ")
    paths = {path.relative_to(folder).as_posix(): path for path in _sent_to_docker(folder)}
    found = {}
    for name, path in paths.items():
        if path.is_file() and not path.is_symlink() and name not in OWN_FILES and os.access(path, os.R_OK):
            if archives.is_large_archive(name, size := path.stat().st_size):
                if name not in _copied_by_name(dockerfile):
                    archives.check_large(path, checksum_of(path), ".dockerignore")
            elif recognising.is_worth_reading(name, size) and archives.is_secret(name, data := path.read_bytes()):
                found[name] = data
    if not found:
        return Context(folder, {}, [])
    # A build reads files such as requirements.txt, so those stay, and lose only their passwords.
    cleaned = {
        name: text
        for name, data in found.items()
        if not archives.is_secret(name, text := recognising.without_url_passwords(data))
    }
    asked_for = (found.keys() - cleaned.keys()) & _copied_by_name(dockerfile)
    withheld = {name: data for name, data in found.items() if name not in asked_for and name not in cleaned}
    index = paths[".git/index"].read_bytes() if ".git/index" in paths else b""
    if tracked := [name for name in found if os.fsencode(name) + b"\0" in index]:
        progress.note(f"note: .git is kept out of the image, since its history holds {briefly(tracked)}.")
        paths = {name: path for name, path in paths.items() if name.partition("/")[0] != ".git"}
    scratch.mkdir()
    for name, path in paths.items():
        if name in OWN_FILES:
            shutil.copyfile(path, scratch / name)
        elif name in withheld or path.is_symlink():
            (scratch / name).symlink_to(link_to(name) if name in withheld else os.readlink(path))
        elif name in cleaned:
            (scratch / name).write_bytes(cleaned[name])
            shutil.copymode(path, scratch / name)
        elif path.is_dir():
            (scratch / name).mkdir(mode=0o700)
            (scratch / name).chmod(path.stat().st_mode | 0o700)
        elif path.is_file():
            _link_or_copy(path, scratch / name)
    _tell(progress, list(withheld), list(cleaned), sorted(asked_for))
    mounted = set(re.findall(r"--mount=(?=\S*type=secret)\S*\bid=([^\s,]+)", dockerfile)) & found.keys()
    return Context(scratch, withheld, [f"--secret=id={name},src={folder / name}" for name in sorted(mounted)])


def _tell(progress: Progress, withheld: list[str], cleaned: list[str], asked_for: list[str]) -> None:
    if withheld:
        progress.note(f"note: kept out of the image, and given to the job in its Secret: {briefly(withheld)}.")
    if cleaned:
        progress.note(
            f"note: passwords are taken out of {briefly(cleaned)}. A step that needs them can have the whole file: "
            f"RUN --mount=type=secret,id={cleaned[0]} … /run/secrets/{cleaned[0]}"
        )
    if asked_for:
        progress.note(f"warning: the Dockerfile copies {briefly(asked_for)} by name, so the image holds those secrets.")


def _copied_by_name(dockerfile: str) -> set[str]:
    lines = (line for line in re.findall(r"(?im)^\s*(?:COPY|ADD)\s+(.*)", dockerfile) if "--from" not in line)
    sources = (word for line in lines for word in re.findall(r'[^\s",\[\]]+', line)[:-1])
    return {posixpath.normpath(word).lstrip("/") for word in sources}


def _sent_to_docker(folder: Path) -> Iterator[Path]:
    """Docker's patterns are git's, but each starts at the top, and a file can be taken back from an ignored folder."""
    file = next(filter(Path.is_file, (folder / name for name in reversed(OWN_FILES[1:]))), None)
    lines = [line for line in map(str.strip, read_text(file).splitlines() if file else []) if line[:1] not in "#"]
    rules = [("!" * line.startswith("!"), posixpath.normpath(line.lstrip("! ")).lstrip("/")) for line in lines]
    ignored = PathSpec.from_lines("gitignore", (f"{sign}/{pattern}" for sign, pattern in rules))
    taken_back = [re.split(r"[*?\[]", pattern)[0] for sign, pattern in rules if sign]

    def walk(parent: Path) -> Iterator[Path]:
        for path in sorted(parent.iterdir()):
            name = path.relative_to(folder).as_posix()
            is_sent = name in OWN_FILES or not ignored.match_file(name)
            may_hold_some = is_sent or any(it.startswith(f"{name}/") or name.startswith(it) for it in taken_back)
            below = list(walk(path)) if may_hold_some and path.is_dir() and not path.is_symlink() else []
            yield from [path, *below] if is_sent or below else []

    return walk(folder)


def _link_or_copy(path: Path, target: Path) -> None:
    try:
        target.hardlink_to(path)
    except OSError:  # The file is on another file system.
        shutil.copy2(path, target)
