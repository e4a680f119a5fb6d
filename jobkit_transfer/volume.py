"""The user's volume, with guards that keep a copy or a deletion from harming their jobs."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from jobkit.api import Api
from jobkit.errors import Conflict
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.volume import JOBS
from jobkit.progress import Progress
from jobkit_transfer import in_use
from jobkit_transfer.file_service import FileService

# A submit that is under way has uploads that no job names yet.
SPARED_SECONDS = 3600


class Volume(FileService):
    def __init__(self, api: Api, progress: Progress, jobs: Callable[[], list[Job]] = list) -> None:
        super().__init__(api, progress)
        self.jobs = jobs

    def check_deletable(self, path: str) -> None:
        in_use.check_unneeded(self, self.jobs(), [in_use.normal(path)], "delete")
        if "//" in path or in_use.normal(path) == JOBS:
            raise Conflict(f":{path} looks as if a variable was not set. To delete all that it holds, add --force.")

    def delete(self, path: str, force: bool = False) -> None:
        """Delete a file or a folder. Without `force`, refuse one that a job which can still run depends on."""
        if not force:
            self.check_deletable(path)
        self.call("DELETE /file", {"path": f"/{path}"})

    def usage(self) -> Json:
        """Return the `bytes` in all, by `kinds` and by `jobs`, with `quotaBytes`, `freeBytes` and `cleanableBytes`."""
        jobs = {job.folder: job for job in self.jobs()}
        listings: defaultdict[str, list[str]] = defaultdict(list)
        for kind, checksums in (item for job in jobs.values() for item in job.uploads.items()):
            listings[f"uploaded {kind}"] += checksums
        kinds: Counter[str] = Counter()
        folders: defaultdict[str, Counter[str]] = defaultdict(Counter)
        *parts, limits = self.documents("POST /usage", {"listings": listings})
        for part in parts:
            kinds[part["kind"]] += part["bytes"]
            if "folder" in part:
                folders[part["folder"]][part["kind"]] += part["bytes"]
        by_job = [
            {"name": job.name if (job := jobs.get(folder)) else None, "phase": job.phase if job else None}
            | {"folder": folder, "bytes": sizes.total(), "kinds": dict(+sizes)}
            for folder, sizes in sorted(folders.items(), key=lambda item: -item[1].total())
        ]
        cleanable = sum(self.clean(dry_run=True)["kinds"].values())
        return {"bytes": kinds.total(), **limits, "cleanableBytes": cleanable, "kinds": dict(+kinds), "jobs": by_job}

    def clean(self, seconds: float = SPARED_SECONDS, dry_run: bool = False) -> Json:
        """Delete what no job names and no submit has used for that long. Return its bytes by `kinds`."""
        listings = sorted({it for job in self.jobs() for named in job.uploads.values() for it in named})
        sizes: Counter[str] = Counter()
        for part in self.documents("POST /clean", {"seconds": seconds, "listings": listings, "dry_run": dry_run}):
            sizes[part.get("kind", "")] += part["bytes"]
        return {"sparedBytes": sizes.pop("", 0), "kinds": dict(+sizes)}

    def open_for_writing(self, jobs: list[Job]) -> dict[str, str]:
        return in_use.open_for_writing(self._api, jobs)

    def upload(
        self, source: Path, target: str, force: bool = False, follow_links: bool = False, modes: bool = True
    ) -> int:
        """Copy `source` into `target` if that is a folder, and otherwise as `target`. Return the bytes sent.

        Without `force`, nothing is replaced that a job which can still run depends on.
        """
        from jobkit_transfer.copying.upload import upload

        return upload(self, self._progress, source, target, list if force else self.jobs, follow_links, modes)

    def download(
        self, source: str, target: Path, force: bool = False, follow_links: bool = False, into: bool = False
    ) -> int:
        """Copy from the volume. Without `force`, wait for a save to end. `into` makes `target` a folder."""
        from jobkit_transfer.copying.download import Download

        jobs = [] if force else self.jobs()
        return Download(self, self._progress, source, force, follow_links, jobs, self.open_for_writing).run(
            target, into
        )
