"""Copies a file or a folder from the volume. Nothing is put in place until all of it is known to be of one moment."""

import hashlib
import math
import os
import posixpath
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePath

import tenacity

from jobkit.errors import Conflict, JobkitError
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.volume import LEASES, PARTIAL, PARTIAL_COPY
from jobkit.progress import Advance, Progress
from jobkit_transfer import copying, in_use
from jobkit_transfer.copying import SECOND, local
from jobkit_transfer.file_service import FileService

# A save may pause between its files, so it counts as over only after this long without a change.
QUIET_SECONDS = 10
PATIENCE_SECONDS, POLL_SECONDS = 60, 1
# A program adds to these for as long as it runs, and any beginning of one is of use.
GROWING = re.compile(
    r".*(\.(log|out|err|csv|tsv|jsonl|wandb)|/[^/]*(\.tfevents\.[^/]*|(?<![a-z])logs?([-_\d][^/]*)?\.txt))"
)
# These are jobkit's own, and never whole or never still.
TRANSIENT = re.compile(rf"(.*/)?({re.escape(PARTIAL)}[^/]*|{re.escape(LEASES)})(/.*)?")


class SaveInProgress(Exception):
    """A save is under way. The message says how that shows."""


class Download:
    def __init__(
        self,
        volume: FileService,
        progress: Progress,
        source: str,
        force: bool,
        follow_links: bool,
        jobs: list[Job],
        open_for_writing: Callable[[list[Job]], dict[str, str]],
    ) -> None:
        self._volume, self._progress, self._force = volume, progress, force
        self._source = posixpath.normpath(source.lstrip("/")) if in_use.normal(source) else ""
        self._links = "follow" if follow_links else "portable"
        self._writers = in_use.writers(jobs, self._source)
        self._open_for_writing = open_for_writing
        self._deadline = math.inf
        self._seen: tuple[object, float] = (None, 0)
        self._copied = 0

    def run(self, target: Path, into: bool) -> int:
        entries, age = self._scan()
        is_folder = entries[0]["kind"] == "folder"
        if not is_folder and _is_stream(target):
            return self._stream(entries, target)
        target = _destination(posixpath.basename(self._source), is_folder, target, into)
        copying.check_kind(
            entries[0], local.describe(target, ".", follow=is_folder), not is_folder and target.is_dir(), target
        )
        # It is on the target's own file system, so that a rename puts each file in place.
        staging = target / PARTIAL_COPY if is_folder else target.with_name(PARTIAL_COPY + _digest(target.name))
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(SaveInProgress),
            after=self._start_waiting,
            wait=tenacity.wait_fixed(POLL_SECONDS),
            stop=lambda _: time.monotonic() >= self._deadline,
            reraise=True,
        )
        try:
            for attempt in retrying:
                with attempt:
                    if attempt.retry_state.attempt_number > 1:
                        entries, age = self._scan()
                    self._check_quiet(entries, age)
                    wanted = self._fetch(entries, target, staging)
                    self._check_unchanged(entries)
        except SaveInProgress as sign:
            raise Conflict(self._refusal(sign)) from None
        copying.note_stray_links(entries, self._progress)
        _put_in_place(entries, wanted, target, staging)
        return self._copied

    def _start_waiting(self, state: tenacity.RetryCallState) -> None:
        """The time counts from the first sign of a save, because the first try may have been a long download."""
        if state.attempt_number == 1 and state.outcome:
            self._progress.note(f"Waiting for a save to end: {state.outcome.exception()}.")
            self._deadline = time.monotonic() + PATIENCE_SECONDS

    def _stream(self, entries: list[Json], target: Path) -> int:
        """What has gone into a pipe cannot be taken back, so only the exit code can tell of a save."""
        with target.open("wb") as stream:
            size = sum(map(stream.write, self._volume.chunks(self._source)))
        try:
            self._check_unchanged(entries)
        except SaveInProgress as sign:
            raise Conflict(f"The copy may be cut short: {sign}. Try again, or copy it to a file.") from None
        return size

    def _refusal(self, sign: SaveInProgress) -> str:
        halt = f"run `jobkit halt {self._writers[0].name}` first" if len(self._writers) == 1 else "halt what writes it"
        advice = "Try again" if self._force else f"Copy one finished checkpoint, or {halt}, or add --force"
        return f"Nothing was copied, since the files could be cut short or from different saves: {sign}. {advice}."

    def _scan(self) -> tuple[list[Json], float]:
        """Return the entries, and the seconds since the last of them was written."""
        question = {"path": self._source, "links": self._links, "fresh": bool(self._writers)}
        found = self._volume.ask("POST /tree/scan", question)
        entries, folders = [it for it in found["entries"] if not TRANSIENT.fullmatch(it["name"])], {""}
        if not entries:
            raise Conflict(f":{self._source} is a pipe, a socket or a device, which cannot be copied.")
        for entry in entries:
            name = PurePath(entry["name"])
            if name.anchor or ".." in name.parts or posixpath.dirname(entry["name"]) not in folders:
                raise JobkitError(f"The file service named {entry['name']}, which is outside {self._source}.")
            if entry["kind"] == "folder":
                folders.add(entry["name"])
            elif entry["kind"] == "file" and GROWING.fullmatch(f"/{self._path(entry)}"):
                entry["growing"] = True
        return entries, (found["now"] - max((it["mtime"] for it in _saved(entries).values()), default=0)) / SECOND

    def _path(self, entry: Json) -> str:
        return in_use.normal(f"{self._source}/{entry['name']}")

    def _check_quiet(self, entries: list[Json], age: float) -> None:
        """This machine's clock counts too, in case the volume's is ahead."""
        saved = _saved(entries)
        if saved != self._seen[0]:
            self._seen = (saved, time.monotonic())
        if self._writers and len(saved) > 1 and max(age, time.monotonic() - self._seen[1]) < QUIET_SECONDS:
            newest = max(saved.values(), key=lambda entry: entry["mtime"])
            raise SaveInProgress(f":{self._path(newest)} was written in the last {QUIET_SECONDS} s")

    def _check_unchanged(self, entries: list[Json]) -> None:
        if self._force:
            return
        held = self._open_for_writing(self._writers) if self._writers else {}
        (real,) = self._volume.ask("POST /tree/resolve", [self._source]) if held else [self._source]
        writing = {it["name"]: job for it in entries if (job := held.get(in_use.normal(f"{real}/{it['name']}")))}
        saved, now = _saved(entries), _saved(self._scan()[0])
        for name in writing.keys() & saved.keys():
            raise SaveInProgress(f"{writing[name]} is still writing :{self._path({'name': name})}")
        if writing:
            first = self._path({"name": min(writing)})
            self._progress.note(f"note: {len(writing)} log(s), such as :{first}, are copied as far as they have got.")
        # A lone file that has since been replaced in one step was whole when it was read.
        is_lone = len(saved) == 1 and now.keys() == saved.keys()
        if is_lone and all(now[it].get("inode") != saved[it].get("inode") for it in now):
            return
        for name in sorted(saved.keys() | now.keys()):
            if saved.get(name) != now.get(name):
                raise SaveInProgress(f":{self._path({'name': name})} changed during the copy")

    def _fetch(self, entries: list[Json], target: Path, staging: Path) -> set[str]:
        """Bring the files that differ into `staging`, and return the names of all entries that differ."""
        differing, files = set(), []
        for entry in entries:
            path = target / entry["name"]
            # What lies behind a link that gives way to a folder is no part of the target.
            is_new = (posixpath.dirname(entry["name"]) or None) in differing
            is_top_folder = entry is entries[0] and entry["kind"] == "folder"
            there = None if is_new else local.describe(path, entry["name"], follow=is_top_folder)
            if not copying.is_same(entry, there):
                copying.check_kind(entry, there, bool(there and there["kind"] == "folder" and os.listdir(path)), path)
                differing.add(entry["name"])
                files += [entry] if entry["kind"] == "file" else []
        if entries[0]["kind"] == "folder":
            _make_folder(target)
        staging.mkdir(0o700, parents=True, exist_ok=True)
        arrived = {file.name: file.stat().st_size for file in staging.iterdir()}
        names = {entry["name"]: copying.partial_name(entry) for entry in files}
        for outdated in arrived.keys() - names.values():
            (staging / outdated).unlink()
        todo = [
            it | {"offset": min(it["size"], arrived.get(names[it["name"]], 0))}
            for it in files
            if arrived.get(names[it["name"]]) != it["size"]
        ]

        def receive(batch: list[Json], advance: Advance) -> None:
            with self._volume.pieces("POST /tree/read", {"path": self._source, "files": batch}) as next_piece:
                for entry in batch:
                    with (staging / names[entry["name"]]).open("ab") as file:
                        while piece := next_piece():
                            advance(file.write(piece))
                        file.flush()
                        is_whole = piece is not None and os.fstat(file.fileno()).st_size == entry["size"]
                    if not is_whole:
                        (staging / names[entry["name"]]).unlink()
                        raise SaveInProgress(f":{self._path(entry)} changed during the copy")

        if todo:
            with self._progress.step(f"Downloading {self._source}", copying.bytes_left(todo)) as advance:
                copying.in_batches(todo, receive, advance)
        self._copied += copying.bytes_left(todo)
        return differing


def _saved(entries: list[Json]) -> dict[str, Json]:
    """Return the entries that must all be of one moment."""
    return {entry["name"]: entry for entry in entries if entry["kind"] != "folder" and not entry.get("growing")}


def _is_stream(target: Path) -> bool:
    """/dev/stdout can be a link to a file."""
    is_ordinary = target.is_dir() or (target.is_file() and target.parent not in (Path("/dev"), Path("/dev/fd")))
    return target.exists() and not is_ordinary


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]


def _destination(name: str, is_folder: bool, target: Path, into: bool) -> Path:
    """Return where the copy goes. If an earlier run made the target as its copy, do not nest another inside it."""
    if into or target.name in ("", "..") or not is_folder:
        return target / name if into or target.is_dir() else target
    state = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    mark = state / "jobkit/copies" / _digest(f"{name}/{target.resolve()}")
    if target.is_dir():
        return target if os.path.exists(mark) else target / name
    with suppress(OSError):
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return target


def _make_folder(path: Path) -> None:
    """An earlier copy may have left it read-only. It gets its mode again at the end."""
    path.mkdir(parents=True, exist_ok=True)
    if not os.access(path, os.W_OK | os.X_OK):
        path.chmod(0o700)


def _put_in_place(entries: list[Json], differing: set[str], target: Path, staging: Path) -> None:
    folders = [entry for entry in entries if entry["kind"] == "folder"]
    for path in (target / entry["name"] for entry in folders[1:]):
        if path.is_symlink():
            path.unlink()
        _make_folder(path)
    # A link such as `latest` moves only when what it leads to is there.
    for entry in sorted((it for it in entries if it["kind"] != "folder"), key=lambda it: it["kind"] == "link"):
        path = target / entry["name"]
        if entry["name"] in differing:
            staged = staging / ("link" if entry["kind"] == "link" else copying.partial_name(entry))
            if entry["kind"] == "link":
                staged.symlink_to(entry["link"])
            if path.is_dir() and not path.is_symlink():
                path.rmdir()
            staged.replace(path)
        _set_time_and_mode(path, entry)
    shutil.rmtree(staging)
    for entry in reversed(folders):
        _set_time_and_mode(target / entry["name"], entry)


def _set_time_and_mode(path: Path, entry: Json) -> None:
    """Some file systems have no modes, and some systems cannot set a link's time."""
    with suppress(PermissionError, NotImplementedError):
        os.utime(path, ns=(entry["mtime"], entry["mtime"]), follow_symlinks=entry["kind"] != "link")
        if "mode" in entry:
            path.chmod(entry["mode"])
