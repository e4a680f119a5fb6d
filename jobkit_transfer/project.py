"""Lists a project's files by content. Those that hold secrets are set apart, and listed as links."""

import hashlib
import json
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from jobkit.errors import InvalidJob
from jobkit.model import Json
from jobkit.progress import Progress, briefly
from jobkit_transfer.checksums import KnownFiles
from jobkit_transfer.ignoring import Member, Project
from jobkit_transfer.secrets import FOLDER, archives, link_to, recognising

MAX_FILES, MAX_BYTES = 200_000, 10 << 30


@dataclass(frozen=True)
class Snapshot:
    listing: bytes
    """The listing names every file with its checksum, so its own checksum stands for the whole folder."""
    files: dict[str, Path]
    """These are the files to upload, by their checksums."""
    secrets: dict[str, bytes] = field(default_factory=dict, repr=False)
    """These are the files that the listing has links to, which must reach the job in its Secret."""
    scratch: tempfile.TemporaryDirectory[str] | None = None
    """It holds some of `files`, and lasts as long as this does."""

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.listing).hexdigest()


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _bounded(folder: Path, progress: Progress) -> tuple[list[Member], list[str]]:
    project, members, size = Project(folder, progress), [], 0
    for member in project.members():
        members.append(member)
        size += member.path.lstat().st_size
        if len(members) > MAX_FILES or size > MAX_BYTES:
            raise InvalidJob(
                f"{folder} holds over {MAX_FILES} files or {MAX_BYTES >> 30} GiB (reached at {member.path}). "
                "Name data in .jobkitignore, and copy it once with `jobkit cp`."
            )
    return members, project.left_out


class _Lister:
    def __init__(self, known: KnownFiles) -> None:
        self.known = known
        self.files: dict[str, Path] = {}
        self.secrets: dict[str, bytes] = {}
        self.secret_names: list[str] = []
        self.ignored_dotenvs: list[str] = []
        self.stray_links: list[str] = []
        self.scratch: tempfile.TemporaryDirectory[str] | None = None

    def member(self, name: str, member: Member, folder: Path) -> Json | None:
        path = member.path
        if member.is_ignored_dotenv:
            self.ignored_dotenvs.append(name)
            return self._secret(name, path.read_bytes())
        if not path.is_symlink():
            return self.file(name, path) if path.is_file() else {} if path.is_dir() else None
        if path.exists() and path.resolve().is_relative_to(folder):
            return {"link": os.path.relpath(path.resolve(), path.parent)}
        # The last two can only be secret files, and so never reach the volume.
        link = os.readlink(path)
        if path.is_file() and (member.is_named or recognising.DOTENV.fullmatch(path.name) or link.startswith(FOLDER)):
            return self.file(name, path)
        self.stray_links.append(name)
        return {"link": link}

    def file(self, name: str, path: Path) -> Json:
        found = path.stat()
        if known := self.known.checksum(name, found):
            checksum = known
        elif recognising.is_worth_reading(name, found.st_size):
            if archives.is_secret(name, data := path.read_bytes()):
                return self._secret(name, data)
            checksum = hashlib.sha256(data).hexdigest()
        else:
            checksum = checksum_of(path)
            if archives.is_large_archive(name, found.st_size):
                archives.check_large(path, checksum, ".jobkitignore")
        self.known.add(name, found, checksum)
        self.files[checksum] = path
        return {"sha256": checksum, "executable": bool(found.st_mode & 0o100)}

    def _secret(self, name: str, data: bytes) -> Json:
        self.secrets[name] = data
        self.secret_names.append(name)
        return {"link": link_to(name)}

    def archive(self, path: Path) -> Json:
        checksum = checksum_of(path)
        if inside := archives.secrets_in(path, checksum):
            self.secrets |= {f"{archives.folder_of(checksum)}/{inner}": data for inner, data in inside.items()}
            self.secret_names += [f"{inner} in {path.name}" for inner in inside]
            self.scratch = self.scratch or tempfile.TemporaryDirectory(prefix="jobkit-")
            archives.write_without(path, checksum, inside, path := Path(self.scratch.name, checksum))
            checksum = checksum_of(path)
        self.files[checksum] = path
        return {"archive": checksum}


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
    lister = _Lister(KnownFiles(folder))
    try:
        members, left_out = _bounded(folder, progress) if folder else ([], [])
        if folder and named:
            # An archive that lies in the folder is not copied into every job as well.
            taken = {folder / name for name in named} | {path.resolve() for path in packed.values()}
            members = [it for it in members if taken.isdisjoint((it.path, *it.path.parents))]
            left_out = [name for name in left_out if folder / name not in taken]
        sizes = {it.path: it.path.lstat().st_size * it.path.is_file() for it in members}
        sizes |= {path: path.stat().st_size for path in named.values()}
        title = ", ".join(path.name for path in (folder, *packed.values()) if path) or "the job's files"
        with progress.step(f"Reading {title}", sum(sizes.values())) as advance:
            for member in members:
                assert folder
                name = member.path.relative_to(folder).as_posix()
                if (entry := lister.member(name, member, folder)) is not None:
                    entries[name] = entry
                advance(sizes[member.path])
            for name, path in named.items():
                entries[name] = lister.archive(path) if name in packed else lister.file(name, path) | {"added": True}
                advance(sizes[path])
    except OSError as error:
        raise InvalidJob(
            f"Cannot read {error.filename}: {error.strerror}. Mend it, or name it in .jobkitignore."
        ) from error
    lister.known.save()
    _tell(progress, left_out, lister)
    return Snapshot(json.dumps({"format": 1, "files": entries}).encode(), lister.files, lister.secrets, lister.scratch)


def _tell(progress: Progress, left_out: list[str], lister: _Lister) -> None:
    if left_out:
        progress.note(
            f"Left out as ignored: {briefly(sorted(left_out, key=lambda name: name.rstrip('/').count('/')))}."
        )
    if lister.secret_names:
        progress.note(f"Kept off the volume, and given to the job in its Secret: {briefly(lister.secret_names)}.")
    if dotenvs := lister.ignored_dotenvs:
        progress.note(f"note: git ignores {briefly(dotenvs)}. To keep such a file back, name it in .jobkitignore.")
    if links := lister.stray_links:
        progress.note(
            f"note: only the link is sent of {briefly(links)}, outside the folder. To send a file behind a link, "
            f"write !{links[0]} in .jobkitignore."
        )
