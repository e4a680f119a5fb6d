"""Lets each verb take some of an array's elements, as ARRAY.INDEXES. The request is an edit of the array's spec."""

from collections.abc import Callable
from contextlib import suppress

from jobkit.client.control import JobControl
from jobkit.errors import Conflict, JobkitError, NotFound
from jobkit.model import array
from jobkit.model.array import Elements, add_to, split_name
from jobkit.model.job import Job
from jobkit.model.status import FINISHED, PLACED, Phase
from jobkit.model.submission import Submission
from jobkit.model.volume import KILL_NOTICE
from jobkit_transfer.in_use import Needs


class ArrayControl(JobControl):
    """For a name that stands for elements, each method returns their array."""

    def elements(self, name: str) -> Elements:
        """Return the elements that a name stands for. An array's own name stands for all of them."""
        whole, indexes = split_name(name) or (name, None)
        return Elements.of(self.get(whole), indexes)

    def narrowed(self, name: str) -> Job:
        """Return a job to be copied. For some elements, that is their array without the others."""
        if not split_name(name):
            return self.narrowed(job.title) if (job := self.get(name)).spec.element else job
        job = (chosen := self.elements(name)).job.copy()
        assert job.spec.array
        job.spec.array.indexes = array.spell_indexes(chosen.indexes)
        return job

    def metrics(self, chosen: Elements, name: str) -> dict[int, str]:
        """Return the last value of that name that each element has printed, or written for TensorBoard."""
        started = [index for index, state in chosen.states.items() if state.attempts]
        values = self.volume.last_values(name, [chosen.folder(index) for index in started])
        return {index: value for index, value in zip(started, values, strict=True) if value is not None}

    def _until(
        self, chosen: Elements, job: Job, reached: Callable[[Elements], bool], timeout: float | None = None
    ) -> Job:
        return self.until(job, lambda job: job.up_to_date and reached(Elements(job, chosen.indexes)), timeout)

    def halt(self, name: str, grace: int | None = None, wait: bool = True) -> Job:
        if not split_name(name):
            return super().halt(name, grace, wait)
        chosen = self.elements(name)

        def edit(job: Job) -> None:
            now = Elements(job, chosen.indexes)
            now.array.halted = add_to(now.array.halted, now.indexes - now.in_phase(*FINISHED))
            job.spec.halt_grace_seconds = job.spec.halt_grace_seconds if grace is None else grace

        def is_over(now: Elements) -> bool:
            unfinished = now.indexes - now.in_phase(*FINISHED)
            return now.is_at_rest or not unfinished <= array.parse_indexes(now.array.halted)

        job = self.change(chosen.job.name, edit)
        if wait and not Elements(job := self._until(chosen, job, is_over), chosen.indexes).is_at_rest:
            raise Conflict(f"{name} was resumed by someone else before it had halted.")
        return job

    def resume(self, name: str, changes: Submission | None = None) -> Job:
        if not split_name(name):
            return super().resume(name, changes)
        chosen = self.elements(name)
        if chosen.indexes == chosen.in_phase(Phase.SUCCEEDED, Phase.KILLED):
            raise Conflict(
                f"{name} is {chosen.phase}, so it cannot be resumed. To repeat it: jobkit submit --from {name}"
            )
        if changes and not chosen.job.is_at_rest:
            whole = chosen.job.name
            raise Conflict(f"Changes are for all of {whole}, which is {chosen.job.phase}. First: jobkit halt {whole}")
        if changes:
            self.progress.note(f"note: the changes are for every element of {chosen.job.name} that runs from now on.")
        job = self._resume(chosen.job.name, changes, set(chosen.indexes))
        return self._until(chosen, job, lambda now: not now.in_phase(Phase.HALTING))

    def kill(self, name: str, wait: bool = True) -> Job:
        if not split_name(name):
            if (job := super().kill(name, wait=False)).spec.array:
                self._cut_halts_short(Elements.of(job))
            return self.until(job, lambda job: job.finished) if wait else job
        chosen = self.elements(name)

        def edit(job: Job) -> None:
            now = Elements(job, chosen.indexes)
            now.array.killed = add_to(now.array.killed, now.indexes - now.in_phase(*FINISHED))

        self._cut_halts_short(Elements(job := self.change(chosen.job.name, edit), chosen.indexes))
        return self._until(chosen, job, lambda now: now.finished) if wait else job

    def _cut_halts_short(self, chosen: Elements) -> None:
        with suppress(JobkitError):  # The tasks then end when their grace time does.
            for index in chosen.in_phase(Phase.HALTING):
                self.volume.touch(f"{chosen.folder(index)}/{KILL_NOTICE}")

    def wait(self, name: str, phase: Phase | None = None, timeout: float | None = None) -> Job:
        if not split_name(name):
            return super().wait(name, phase, timeout)
        chosen = self.elements(name)
        return self._until(chosen, chosen.job, lambda now: now.finished or now.phase == phase, timeout)

    def remove(self, name: str, force: bool = False, purge: bool = False, needs: Needs | None = None) -> Job:
        """Removed elements no longer count, so their array can succeed without them."""
        if not split_name(name):
            return super().remove(name, force, purge, needs)
        needs = needs or Needs(self.jobs)
        chosen, leftovers = self.to_purge(name) if purge else (self.elements(name), [])
        if leftovers and not force:
            needs.check_purge(chosen.job, leftovers)
        job = chosen.job
        if chosen.indexes == Elements.of(job).indexes:
            job = self._remove_the_last(chosen, leftovers, force, purge, needs)
        elif chosen.indexes:
            job = self._remove_some(chosen, force, purge, needs)
        self._delete(leftovers)
        return job

    def to_purge(self, name: str) -> tuple[Elements, list[str]]:
        """Return those of the named elements that remain, and the folders of those that were removed earlier."""
        whole, indexes = split_name(name) or (name, set())
        every = self.elements(whole)
        earlier = indexes & array.parse_indexes(every.array.removed)
        chosen = Elements.of(every.job, indexes - earlier) if indexes - earlier else Elements(every.job, frozenset())
        return chosen, [path for index in sorted(earlier) for path in every.folders_of(index)]

    def _remove_the_last(self, chosen: Elements, leftovers: list[str], force: bool, purge: bool, needs: Needs) -> Job:
        """The array goes with its last elements. Its folder stays while that holds the files of others."""
        removed = array.parse_indexes(chosen.array.removed) if purge else ()
        others = list({path for index in removed for path in chosen.folders_of(index)} - {*leftovers})
        if not (others and any(self.volume.sizes(others).values())):
            return super().remove(chosen.job.name, force, purge, needs)
        if not force:
            needs.check_purge(chosen.job, chosen.folders)
        job = super().remove(chosen.job.name, force, False, needs)
        self._delete([path for index in chosen.indexes for path in chosen.folders_of(index)])
        self.progress.note(f"The files of the elements that were removed earlier stay in :{job.folder}")
        return job

    def _remove_some(self, chosen: Elements, force: bool, purge: bool, needs: Needs) -> Job:
        if not force and (busy := chosen.in_phase(*PLACED)):
            first = min(busy)
            raise Conflict(
                f"{chosen.job.name}.{first} is {chosen.states[first].phase}. Halt or kill it first, or add --force."
            )
        if purge and not force:
            needs.check_purge(chosen.job, chosen.folders)
        killed = Elements(self.kill(chosen.name), chosen.indexes)

        def edit(job: Job) -> None:
            assert job.spec.array
            job.spec.array.removed = add_to(job.spec.array.removed, chosen.indexes)

        job = self.until(self.change(chosen.job.name, edit), lambda job: job.up_to_date)
        self._delete(killed.folders if purge else [])
        return job

    def _delete(self, paths: list[str]) -> None:
        for path in paths:
            with suppress(NotFound):
                self.volume.delete(path, force=True)
