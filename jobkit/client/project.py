"""Lists a project folder's files by content, leaving out what its ignore files name."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from jobkit.client.progress import Progress
from jobkit.errors import InvalidJob
from jobkit.model import Json

# The later file wins, so .jobkitignore can take back a line of .gitignore with `!`.
IGNORE_FILES = (".gitignore", ".jobkitignore")
ALWAYS_IGNORED = {".git", "__pycache__"}
MAX_FILES, MAX_BYTES = 200_000, 10 << 30
Rules = list[tuple[Path, GitIgnoreSpec]]


@dataclass(frozen=True)
class Snapshot:
    listing: bytes
    """Names every file with its checksum, so its own checksum stands for the whole folder."""
    files: dict[str, Path]
    """By checksum."""

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.listing).hexdigest()


def _own_rules(folder: Path) -> Rules:
    rules = []
    for file in filter(Path.is_file, (folder / name for name in IGNORE_FILES)):
        data = file.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
        try:
            rules.append((folder, GitIgnoreSpec.from_lines(text.splitlines())))
        except ValueError as error:
            raise InvalidJob(f"{file}: {error}. Mend or remove that line.") from error
    return rules


def _inherited_rules(folder: Path) -> Rules:
    """Those of the git repository around the folder, unless they leave out the folder itself."""
    top = next((place for place, above in enumerate([folder, *folder.parents]) if (above / ".git").exists()), 0)
    rules = [rule for above in reversed(folder.parents[:top]) for rule in _own_rules(above)]
    return [] if _is_ignored(folder, rules) else rules


def _is_ignored(path: Path, rules: Rules) -> bool:
    is_folder = path.is_dir() and not path.is_symlink()
    for base, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return path.name in ALWAYS_IGNORED or (is_folder and (path / "pyvenv.cfg").exists())


def _walk(folder: Path, rules: Rules) -> Iterator[Path]:
    rules = [*rules, *_own_rules(folder)]
    for path in sorted(folder.iterdir()):
        if not _is_ignored(path, rules):
            yield path
            if path.is_dir() and not path.is_symlink():
                yield from _walk(path, rules)


def _bounded(folder: Path) -> tuple[list[Path], int]:
    paths, size = [], 0
    for path in _walk(folder, _inherited_rules(folder)):
        paths.append(path)
        size += path.stat().st_size if path.is_file() else 0
        if len(paths) > MAX_FILES or size > MAX_BYTES:
            raise InvalidJob(
                f"{folder} holds over {MAX_FILES} files or {MAX_BYTES >> 30} GiB (reached at {path}). "
                "Name data in .jobkitignore, and copy it once with `jobkit cp`."
            )
    return paths, size


def snapshot(folder: Path, progress: Progress) -> Snapshot:
    folder = folder.resolve()
    entries: dict[str, Json] = {}
    files = {}
    try:
        paths, size = _bounded(folder)
        with progress.step(f"Reading {folder.name}", size) as advance:
            for path in paths:
                name = path.relative_to(folder).as_posix()
                if path.is_symlink() and path.exists() and path.resolve().is_relative_to(folder):
                    entries[name] = {"link": os.path.relpath(path.resolve(), path.parent)}
                elif path.is_file():
                    with path.open("rb") as file:
                        checksum = hashlib.file_digest(file, "sha256").hexdigest()
                    entries[name] = {"sha256": checksum, "executable": bool(path.stat().st_mode & 0o100)}
                    files[checksum] = path
                    advance(path.stat().st_size)
                elif path.is_symlink():
                    entries[name] = {"link": os.readlink(path)}
                    progress.note(f"{name} links to {os.readlink(path)}, outside the folder. Only the link is sent.")
                elif path.is_dir():
                    entries[name] = {}
    except OSError as error:
        raise InvalidJob(
            f"Cannot read {error.filename}: {error.strerror}. Mend it, or name it in .jobkitignore."
        ) from error
    return Snapshot(json.dumps({"format": 1, "files": entries}).encode(), files)
