"""The Python API. `Client()` reads the same kubeconfig as kubectl."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from jobkit.api import Kubeconfig
from jobkit.client.arrays import ArrayControl
from jobkit.client.notifications import Notifications
from jobkit.client.pipelines import Pipelines
from jobkit.client.services import Services
from jobkit.errors import JobkitError
from jobkit.model import Json
from jobkit.model.array import Elements, split_name
from jobkit.model.job import Job
from jobkit.model.status import Phase
from jobkit.model.submission import Submission
from jobkit.model.volume import GPU_WARNING
from jobkit.progress import Progress
from jobkit_transfer import readings, tasks
from jobkit_transfer.logs import LogLine, log_pattern, read_element_logs, read_logs

if TYPE_CHECKING:
    from jobkit_transfer.scrubbing import Scrubbed

__all__ = ["Client", "Job", "LogLine", "Phase", "Progress", "Submission"]
GPU_WARNING_SECONDS = 2


class Client(ArrayControl):
    """A user's way into the cluster. Every method raises a `jobkit.errors.JobkitError` on failure."""

    def __init__(
        self, kubeconfig: Kubeconfig = None, namespace: str | None = None, progress: Progress | None = None
    ) -> None:
        super().__init__(kubeconfig, namespace, progress)
        self.pipelines, self.services, self.notifications = Pipelines(self), Services(self), Notifications(self)

    def logs(
        self,
        name: str,
        task: str | None = None,
        attempt: int | None = None,
        tail: int | None = None,
        follow: bool = False,
        redraws: bool = False,
    ) -> Iterator[LogLine]:
        """Yield a job's log lines. `task` is a role or one task. `follow` goes on until the job halts or finishes.

        A progress bar is one line, in its last state. With `redraws`, its earlier states come too, as `Redraw`s.
        The task in a line of an array's log is INDEX/TASK.
        """
        if len((split_name(name) or ("", ()))[1]) > 1 or (job := self.get(name)).spec.array:
            chosen = self.elements(name)
            pattern = log_pattern(chosen.job, task, attempt, follow)

            def latest() -> Elements:
                return Elements(self.get(chosen.job.name), chosen.indexes)

            return read_element_logs(self.volume, chosen, pattern, tail, latest if follow else None, redraws)
        pattern = log_pattern(job, task, attempt, follow)
        return read_logs(
            self.volume, job.folder, pattern, tail, lambda: follow and not self.get(name).is_at_rest, redraws
        )

    def execute(self, name: str, command: list[str], task: str | None = None) -> int:
        """Run a command in a task, on this process's standard streams, and return its exit code."""
        return tasks.execute(self.api, self.get(name), task, command)

    def stats(self, name: str, task: str | None = None) -> Json:
        """Return what the running `tasks` use now, and the `history` of every task and attempt."""
        log_pattern(job := self.get(name), task, None, False)
        now = readings.ask(self.api, job, "reading", task)
        empty: Json = {"cpuCores": None, "memoryBytes": None, "gpus": []}
        shown = [{key: it[key] for key in ("name", "node", *empty, "error") if key in it} for it in now]
        return {"tasks": [empty | it for it in shown], "history": readings.history(self.volume, job, task)}

    def stacks(self, name: str, task: str | None = None) -> list[Json]:
        """Return each running task's Python `processes`, with their `threads`. The innermost call comes first."""
        tasks.running_pod(self.api, job := self.get(name), task)
        answers = readings.ask(self.api, job, "stacks", task)
        return [
            {"processes": []} | {key: it[key] for key in ("name", "node", "processes", "error") if key in it}
            for it in answers
        ]

    def start_notices(self, job: Job) -> dict[str, str]:
        """Return the latest Kubernetes event of each task that has not started, such as the pull of its image."""
        return tasks.start_notices(self.api, job)

    def gpu_warning(self, job: Job) -> str | None:
        """Return why the latest attempt cannot use its GPUs, if a task has found that and the volume answers soon."""
        if not (job.has_gpus and job.status.attempt):
            return None
        found: list[bytes] = []

        def read() -> None:
            with suppress(JobkitError):
                found.append(self.volume.read(f"{job.folder}/{GPU_WARNING}{job.status.attempt}"))

        (reader := threading.Thread(target=read, daemon=True)).start()
        reader.join(GPU_WARNING_SECONDS)
        return b"".join(found).decode(errors="replace") or None

    def scrub(self, dry_run: bool = False) -> "Scrubbed":
        """Remove the secrets that jobkit 0.1.0 left on the volume, and find the images that may hold some."""
        from jobkit_transfer.scrubbing import scrub

        return scrub(self, dry_run)
