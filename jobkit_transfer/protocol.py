"""What this package needs of `jobkit.client`, which it must not import."""

from collections.abc import Callable
from typing import Protocol

from jobkit.api import Api
from jobkit.model import Json
from jobkit.model.job import Job
from jobkit.model.submission import Submission
from jobkit.progress import Progress
from jobkit_transfer.volume import Volume


class JobClient(Protocol):
    api: Api
    progress: Progress
    volume: Volume

    def cluster(self) -> Json: ...
    def get(self, name: str) -> Job: ...
    def until(self, job: Job, reached: Callable[[Job], bool]) -> Job: ...
    def submit(self, submission: Submission) -> Job: ...
    def change(self, name: str, edit: Callable[[Job], None]) -> Job: ...
    def remove(self, name: str, force: bool = False, purge: bool = False) -> Job: ...
