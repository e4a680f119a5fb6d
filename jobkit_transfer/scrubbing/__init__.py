"""This is `jobkit scrub`, which removes the secrets that jobkit 0.1.0 left among the code and in logs."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jobkit.errors import Conflict, JobkitError, NotFound
from jobkit.model import Json
from jobkit.model.elastic import ElasticJob
from jobkit.model.job import Job
from jobkit.model.volume import JOBS
from jobkit.progress import briefly
from jobkit_transfer import in_use, project
from jobkit_transfer.protocol import JobClient
from jobkit_transfer.scrubbing.images import LeakyImage, find_leaky_images
from jobkit_transfer.scrubbing.logs import scrub_logs
from jobkit_transfer.secrets import archives, link_to, recognising, storing


@dataclass(frozen=True)
class Scrubbed:
    files: list[str]
    """These are the names that secret files had in their projects."""
    busy_jobs: list[str]
    """These keep their secret files, because their tasks cannot be changed just now."""
    edited: list[str]
    """These paths on the volume are no longer as they were uploaded, and so are left."""
    logs: list[str]
    """These logs showed secrets, which are now masked."""
    busy_logs: list[str]
    """These logs show secrets and are left, because their jobs are running."""
    images: list[LeakyImage]

    def what_is_left(self) -> list[str]:
        """Return a sentence for each secret that stays on the volume, with the way to remove it."""
        return [
            *(f"{job} is using its copies. Once it is halted or has ended, run this again." for job in self.busy_jobs),
            *(f":{path} was changed after its upload. Delete it with `jobkit rm`." for path in self.edited),
            *(f"A running job's log shows a secret. Once the job stops: jobkit rm :{log}" for log in self.busy_logs),
        ]

    def how_to_remove_images(self) -> list[str]:
        lines = [
            f"warning: {it.image} {f'holds {briefly(it.files)}' if it.files else 'may hold secrets'}."
            for it in self.images
        ]
        if jobs := sorted({job for it in self.images for job in it.jobs}):
            lines += [
                "An image stays while a job names it. Once you need these no more:",
                f"  jobkit rm {' '.join(jobs)}",
            ]
        clean_up = "Ask your operator to run this, which removes every user's builds that no job names:"
        return lines and [*lines, clean_up, "  jobkit cluster clean-registry --keep-days 0"]


@dataclass(frozen=True)
class _Secret:
    order: Json
    """This is what the file service is told."""
    files: dict[str, bytes]
    """These are the files that a job's Secret is to hold."""
    names: list[str]


def scrub(client: JobClient, dry_run: bool) -> Scrubbed:
    """A job that can be resumed gets the files in its Secret before they leave the volume."""
    volume, busy = client.volume, []
    found = {(it.order["name"], it.order["blob"]): it for it in _search(client, dry_run)}
    for job in filter(in_use.can_still_run, volume.jobs() if found else []):
        listings = (volume.read_listing(it)["files"] for it in _listings(job) if not volume.missing_blobs([it]))
        keys = ((name, it.get("sha256") or it.get("archive")) for files in listings for name, it in files.items())
        if files := {name: data for key in keys if key in found for name, data in found[key].files.items()}:
            try:
                _check_at_rest(job)
                if not dry_run:
                    _give(client, job, files)
            except Conflict:
                busy.append(job)
    # The logs come first, because the files are all that tells which values are secret.
    contents = (file for secret in found.values() for file in secret.files.items())
    values = {value for name, data in contents for value in recognising.masked_values(name, data)}
    folders = _job_folders(client)
    logs, busy_logs = scrub_logs(volume, client.progress, folders, values, dry_run)
    edited = []
    images: list[LeakyImage] = []
    if not dry_run:
        order = {
            "secrets": [it.order for it in found.values()],
            "spared_listings": [checksum for job in busy for checksum in _listings(job)],
            "spared_folders": [job.folder for job in busy],
        }
        edited = volume.ask("POST /scrub", order)["edited"]
    try:
        images += find_leaky_images(client, folders)
    except JobkitError as error:
        client.progress.note(f"warning: not all of your images were searched. {error}")
    names = sorted({name for it in found.values() for name in it.names})
    return Scrubbed(names, [job.name for job in busy], edited, logs, busy_logs, images)


def _job_folders(client: JobClient) -> list[str]:
    """Return the folders of all jobs that have run, those of removed jobs included."""
    with suppress(NotFound):
        return [f"{JOBS}/{entry['name']}" for entry in client.volume.listing(JOBS)[1:] if entry["folder"]]
    return []


def _listings(job: Job) -> list[str]:
    return list(filter(None, (job.spec.code, job.spec.mended_code)))


def _check_at_rest(job: Job) -> None:
    if isinstance(job, ElasticJob) or not job.is_at_rest:
        raise Conflict(f"{job.name} is {job.phase}.")


def _give(client: JobClient, job: Job, files: dict[str, bytes]) -> None:
    wanted = job.copy()
    had = storing.take_back(client.api, wanted)
    contents = storing.with_files(wanted, had, files | storing.files_in(had))
    if contents == had:
        return
    storing.store(client.api, wanted, contents)

    def edit(latest: Job) -> None:
        _check_at_rest(latest)
        if latest.spec != job.spec:
            raise Conflict(f"{job.name} has been changed.")
        latest.spec.roles = wanted.spec.roles

    storing.remove_replaced(client.api, job, client.change(job.name, edit))


def _search(client: JobClient, dry_run: bool) -> Iterator[_Secret]:
    by_blob: dict[str, list[Json]] = {}
    for upload in client.volume.call("GET /uploads"):
        is_packed = upload["archive"] or upload["name"].lower().endswith(archives.SUFFIXES)
        if is_packed or recognising.is_worth_reading(upload["name"], upload["size"]):
            by_blob.setdefault(upload["blob"], []).append(upload)
    total = sum(uploads[0]["size"] for uploads in by_blob.values())
    with tempfile.TemporaryDirectory(prefix="jobkit-") as scratch:
        file = Path(scratch, "upload")
        repacked: dict[str, Path] = {}
        with (
            client.progress.step(f"Searching {len(by_blob)} uploaded files", total) as advance,
            client.volume.pieces("POST /blobs/read", list(by_blob)) as next_piece,
        ):
            for checksum, uploads in by_blob.items():
                with file.open("wb") as opened:
                    while piece := next_piece():
                        advance(opened.write(piece))
                for upload in uploads:
                    if secret := _examine(upload, file, Path(scratch, checksum)):
                        yield secret
                        if upload["archive"]:
                            repacked[secret.order["entry"]["archive"]] = Path(scratch, checksum)
        if repacked and not dry_run:
            client.volume.upload_blobs(repacked, "archives without their secrets")


def _examine(upload: Json, file: Path, repacked: Path) -> _Secret | None:
    name, checksum, folder = upload["name"], upload["blob"], ""
    if upload["archive"]:
        if not (files := archives.secrets_in(file, checksum)):
            return None
        archives.write_without(file, checksum, files, repacked)
        # A halted job's working folder links to the archive as it was unpacked then.
        entry, folder = {"archive": project.checksum_of(repacked), "was": checksum}, f"{archives.folder_of(checksum)}/"
    else:
        is_packed = name.lower().endswith(archives.SUFFIXES)
        if not (archives.secrets_in(file, checksum) if is_packed else archives.is_secret(name, file.read_bytes())):
            return None
        entry, files = {"link": link_to(name)}, {name: file.read_bytes()}
    copies = [
        {"name": inner, "sha256": hashlib.sha256(data).hexdigest(), "link": link_to(folder + inner)}
        for inner, data in files.items()
    ]
    names = [f"{name}/{inner}".removeprefix("./") for inner in files] if folder else [name]
    return _Secret(upload | {"entry": entry, "files": copies}, {folder + it: data for it, data in files.items()}, names)
