"""The user's volume, with guards that keep a copy or a deletion from harming their jobs."""

from collections.abc import Callable
from pathlib import Path

from jobkit.api import Api
from jobkit.errors import Conflict
from jobkit.model.job import Job
from jobkit.model.volume import JOBS
from jobkit.progress import Progress
from jobkit_transfer import in_use
from jobkit_transfer.file_service import FileService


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
