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

IGNORE_FILES = GITS, OURS = ".gitignore", ".jobkitignore"
ALWAYS_IGNORED = {".git", "__pycache__"}
MAX_FILES, MAX_BYTES = 200_000, 10 << 30
# Each with the file that it is from, the outermost first.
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


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _own_rules(folder: Path) -> Rules:
    rules = []
    for file in filter(Path.is_file, (folder / name for name in IGNORE_FILES)):
        data = file.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
        try:
            rules.append((file, GitIgnoreSpec.from_lines(text.splitlines())))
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

    def verdict(kind: str) -> bool | None:
        found = (
            spec.check_file(path.relative_to(file.parent).as_posix() + "/" * is_folder).include
            for file, spec in reversed(rules)
            if file.name == kind
        )
        return next((each for each in found if each is not None), None)

    if (ours := verdict(OURS)) is not None:
        return ours
    return path.name in ALWAYS_IGNORED or bool(verdict(GITS)) or (is_folder and (path / "pyvenv.cfg").exists())


def _walk(folder: Path, rules: Rules) -> Iterator[Path]:
    rules = [*rules, *_own_rules(folder)]
    for path in sorted(folder.iterdir()):
        if not _is_ignored(path, rules):
            yield path
            if path.is_dir() and not path.is_symlink():
                yield from _walk(path, rules)


def _bounded(folder: Path) -> list[Path]:
    paths, size = [], 0
    for path in _walk(folder, _inherited_rules(folder)):
        paths.append(path)
        size += path.stat().st_size if path.is_file() else 0
        if len(paths) > MAX_FILES or size > MAX_BYTES:
            raise InvalidJob(
                f"{folder} holds over {MAX_FILES} files or {MAX_BYTES >> 30} GiB (reached at {path}). "
                "Name data in .jobkitignore, and copy it once with `jobkit cp`."
            )
    return paths


def snapshot(
    code: Path | None,
    progress: Progress,
    files: dict[str, Path] | None = None,
    archives: dict[str, Path] | None = None,
) -> Snapshot:
    """`code` is a folder or an archive. `files` and `archives` go beside what it holds, by the names given."""
    folder = code.resolve() if code and code.is_dir() else None
    packed = ({".": code} if code and not folder else {}) | (archives or {})
    named = packed | (files or {})
    entries: dict[str, Json] = {}
    by_checksum: dict[str, Path] = {}
    try:
        paths = _bounded(folder) if folder else []
        if folder and named:
            # An archive that lies in the folder is not copied into every job as well.
            left_out = {folder / name for name in named} | {path.resolve() for path in packed.values()}
            paths = [path for path in paths if left_out.isdisjoint((path, *path.parents))]
        size = sum(path.stat().st_size for path in (*paths, *named.values()) if path.is_file())
        title = ", ".join(path.name for path in (folder, *packed.values()) if path) or "the job's files"
        with progress.step(f"Reading {title}", size) as advance:

            def describe(path: Path) -> Json:
                checksum = checksum_of(path)
                by_checksum[checksum] = path
                advance(path.stat().st_size)
                return {"sha256": checksum, "executable": bool(path.stat().st_mode & 0o100)}

            for path in paths:
                assert folder
                name = path.relative_to(folder).as_posix()
                if path.is_symlink() and path.exists() and path.resolve().is_relative_to(folder):
                    entries[name] = {"link": os.path.relpath(path.resolve(), path.parent)}
                elif path.is_file():
                    entries[name] = describe(path)
                elif path.is_symlink():
                    entries[name] = {"link": os.readlink(path)}
                    progress.note(f"{name} links to {os.readlink(path)}, outside the folder. Only the link is sent.")
                elif path.is_dir():
                    entries[name] = {}
            for name, path in named.items():
                entries[name] = {"archive": describe(path)["sha256"]} if name in packed else describe(path)
    except OSError as error:
        raise InvalidJob(
            f"Cannot read {error.filename}: {error.strerror}. Mend it, or name it in .jobkitignore."
        ) from error
    return Snapshot(json.dumps({"format": 1, "files": entries}).encode(), by_checksum)
