"""A pipeline is the jobs that share a label. This module acts on them as one."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from graphlib import TopologicalSorter
from itertools import chain, count

from jobkit.api import retry_through_outage
from jobkit.client.control import JobControl
from jobkit.client.submitting import Submitter
from jobkit.errors import Conflict, JobkitError, NotFound, TimedOut
from jobkit.model import PIPELINE_LABEL
from jobkit.model.job import Job
from jobkit.model.status import PLACED, Phase
from jobkit.model.submission import Submission
from jobkit_transfer.in_use import Needs
from jobkit_transfer.sending import Sender

POLL_SECONDS = 1


def phase_of(steps: list[Job]) -> Phase:
    """Return the phase of a whole pipeline. A step that serves a model has done its part once it runs."""
    left = {
        Phase.QUEUED if step.phase == Phase.FAILED and not step.finished else step.phase
        for step in steps
        if not (step.spec.serving and step.phase == Phase.RUNNING)
    }
    order = (Phase.HALTING, Phase.RUNNING, Phase.STARTING, Phase.QUEUED, Phase.HALTED, Phase.KILLED, Phase.FAILED)
    return next((phase for phase in order if phase in left), Phase.SUCCEEDED)


class Pipelines:
    def __init__(self, client: JobControl) -> None:
        self._client = client

    def submit(self, pipeline: Submission) -> str:
        """Return the pipeline's name. The first steps are created last, so nothing runs unless all exist."""
        pipeline.check()
        taken, wanted = self._client.names_in_use(), Job(pipeline.resource).name
        for name in chain([wanted], (f"{wanted}-{number}" for number in count(2))):
            steps = pipeline.steps_as(name)
            names = [Job(step.resource).name for step in steps]
            if not (clashes := taken & {name, *names}):
                break
            if pipeline.exact_name:
                raise Conflict(f"There is already a job or pipeline {min(clashes)}. Choose another name.")
        submitter = Submitter(self._client, Sender(self._client))
        try:
            for step in reversed(steps):
                submitter.submit(step, to_come=names)
        except BaseException:
            with suppress(JobkitError):
                for made in filter(submitter.made, self.steps(name)):
                    self._client.remove(made.name, force=True)
            raise
        return name

    def steps(self, name: str) -> list[Job]:
        """Return each step after those that it follows. The list is empty if there is no such pipeline."""
        jobs = {job.name: job for job in self._client.labelled(PIPELINE_LABEL, name)}
        graph = {key: sorted(jobs.keys() & set(jobs[key].spec.after)) for key in sorted(jobs)}
        return [jobs[key] for key in TopologicalSorter(graph).static_order()]

    def _existing(self, name: str) -> list[Job]:
        if steps := self.steps(name):
            return steps
        raise NotFound(f"There is no pipeline {name!r}. See `jobkit ls`.")

    def _stop(self, name: str, stop: Callable[[str, bool], object], wait: bool) -> list[Job]:
        """Stop the later steps first, so that none starts meanwhile."""
        for waiting in (False, True) if wait else (False,):
            for step in reversed(self._existing(name)):
                stop(step.name, waiting)
        return self.steps(name)

    def halt(self, name: str, grace: int | None = None, wait: bool = True) -> list[Job]:
        return self._stop(name, lambda step, waiting: self._client.halt(step, grace, waiting), wait)

    def kill(self, name: str, wait: bool = True) -> list[Job]:
        return self._stop(name, self._client.kill, wait)

    def resume(self, name: str) -> list[Job]:
        """Resume the halted steps, and run the failed ones again. Steps that have succeeded stay as they are."""
        for step in self._existing(name):
            with suppress(Conflict):  # The step has succeeded, or was killed.
                self._client.resume(step.name)
        steps = self.steps(name)
        if killed := [step.name for step in steps if step.phase == Phase.KILLED]:
            raise Conflict(f"{killed[0]} was killed, so neither it nor what follows it can run. Submit {name} again.")
        return steps

    def remove(self, name: str, force: bool = False, purge: bool = False, needs: Needs | None = None) -> None:
        steps = self._existing(name)
        if not force and (busy := [step for step in steps if step.phase in PLACED]):
            raise Conflict(f"{busy[0].name} is {busy[0].phase}. Halt or kill {name} first, or add --force.")
        for step in reversed(steps):
            self._client.remove(step.name, force, purge, needs)

    def wait(self, name: str, phase: Phase | None = None, timeout: float | None = None) -> list[Job]:
        deadline, steps = time.monotonic() + (math.inf if timeout is None else timeout), self._existing(name)
        while (now := phase_of(steps)) not in (phase, Phase.SUCCEEDED, Phase.FAILED, Phase.KILLED):
            if time.monotonic() >= deadline:
                raise TimedOut(f"{name} is still {now} after {timeout:g} s.")
            time.sleep(POLL_SECONDS)
            steps = retry_through_outage(lambda: self.steps(name), deadline)
        if not steps:
            raise NotFound(f"{name} was removed.")
        return steps
