"""An array's status, and which of its elements should have a TrainingJob.

Only the elements that run or are next in line have one. The status holds all the others, in groups of equal state. An
element that has ended or halted is recorded there first, and only then is its TrainingJob deleted.
"""

from collections import Counter, defaultdict

import msgspec
from msgspec.structs import replace

from jobkit.errors import InvalidJob
from jobkit.model import array
from jobkit.model.advice import blamed_task
from jobkit.model.array import parse_indexes, spell_indexes
from jobkit.model.job import Job
from jobkit.model.quantities import timestamp
from jobkit.model.status import FINISHED, ArrayStatus, ElementFailure, ElementGroup, Phase
from jobkit_platform.scheduler.lifecycle import size_limits, verdict
from jobkit_platform.scheduler.lifecycle.attempt import Facts
from jobkit_platform.scheduler.lifecycle.builder import Builder

# At most this many of an array's elements stand in the queue.
MAX_IN_LINE = 16
MAX_FAILURES_KEPT, MAX_GROUPS_WITH_MESSAGES, MAX_MESSAGE = 8, 200, 500
ELEMENTS_FAILED = "ElementsFailed"


class ArrayBuilder(Builder):
    def __init__(self, job: Job, facts: Facts, elements: dict[int, Job]) -> None:
        """`elements` are the TrainingJobs that exist, by their indexes."""
        super().__init__(job, facts)
        assert job.spec.array
        self._array, self._elements = job.spec.array, elements
        self._record = self.status.array = self.status.array or ArrayStatus()
        self.states: dict[int, ElementGroup] = {}
        # These elements should get a TrainingJob now.
        self.due: list[int] = []
        self._to_halt: set[int] = set()
        self._to_kill: set[int] = set()

    def advance(self) -> None:
        spec, status = self._job.spec, self.status
        if not status.history:
            self.enter(Phase.QUEUED, "Submitted", "Submitted.")
        failed_as_a_whole = self.phase == Phase.FAILED and status.reason != ELEMENTS_FAILED
        if failed_as_a_whole and spec.rerun <= status.rerun:
            return
        try:
            indexes = array.checked_indexes(self._array)
            if problem := size_limits.why_too_big(self._job):
                raise InvalidJob(problem)
        except InvalidJob as error:
            status.rerun, self._to_kill = spec.rerun, set(self._elements)
            self.enter(Phase.FAILED, "InvalidTemplate", str(error))
            return
        removed = parse_indexes(self._array.removed)
        self._to_kill = indexes if spec.kill else parse_indexes(self._array.killed) | removed
        self._to_halt = indexes if spec.suspend else parse_indexes(self._array.halted)
        known = array.states_in(status)
        self.states = {index: known.get(index, array.WAITING) for index in sorted(indexes - removed)}
        self._observe()
        self._rerun()
        self._apply_wishes()
        self._summarise()
        self._conclude()
        if self.phase == Phase.RUNNING:
            self._record.began_at = self._record.began_at or timestamp(self._facts.now)
        elif self.phase in (*FINISHED, Phase.HALTED):
            self._record.began_at = ""

    def wishes(self, index: int) -> dict[str, bool]:
        """Return the requests that an element's TrainingJob should carry."""
        return {"kill": True} if index in self._to_kill else {"suspend": True} if index in self._to_halt else {}

    def _observe(self) -> None:
        for index, state in self.states.items():
            if element := self._elements.get(index):
                self.states[index] = self._state_of(index, element, state)
            elif state.has_job:
                message = "Its TrainingJob was deleted."
                self.states[index] = ElementGroup("", Phase.KILLED, "Killed", message, state.attempts)

    def _state_of(self, index: int, element: Job, before: ElementGroup) -> ElementGroup:
        seen, status = element.status, self.status
        for role, pinned in seen.images.items():
            # An outside image is pinned by its first pull, and later elements must run the same one.
            if role in status.images and "@" not in status.images[role].image:
                status.images[role].image = pinned.image
        status.pulled_images = sorted({*status.pulled_images, *seen.pulled_images})
        attempts = max(seen.attempt, before.attempts)
        state = ElementGroup("", seen.phase, seen.reason, seen.message[:MAX_MESSAGE], attempts)
        if not element.is_at_rest:
            return replace(state, has_job=True)
        if before.has_job or attempts > before.attempts:
            self._add_up(index, element)
        if seen.phase in (Phase.HALTED, Phase.FAILED):
            state.lost_attempts = seen.lost_attempts
        if seen.phase == Phase.HALTED:
            state.retries, state.run_seconds, state.warnings = seen.retries, seen.run_seconds, seen.warnings
            state.checkpoint_time = max([before.checkpoint_time, *(it.checkpoint_time for it in seen.attempts)])
        return state

    def _add_up(self, index: int, element: Job) -> None:
        assert element.spec.element
        self.status.gpu_seconds += element.status.gpu_seconds
        self.status.run_seconds += element.status.run_seconds - element.spec.element.run_seconds
        task, attempt, failures = blamed_task(element), element.status.last_attempt, self._record.failures
        if task and attempt and len(failures) < MAX_FAILURES_KEPT:
            failures.append(ElementFailure(index, task, attempt))

    def _rerun(self) -> None:
        status = self.status
        if self._job.spec.rerun <= status.rerun:
            return
        if any(element.is_at_rest for element in self._elements.values()):  # Its failure would be recorded once more.
            status.observed_generation = self._job.status.observed_generation
            return
        status.rerun, only = self._job.spec.rerun, parse_indexes(self._array.rerun_only)
        for index, state in self.states.items():
            if state.phase == Phase.FAILED and (index in only or not only):
                self.states[index] = replace(state, phase=Phase.QUEUED)

    def _apply_wishes(self) -> None:
        """An element without a TrainingJob is killed, halted or resumed by changing its state alone."""
        changed: dict[tuple[int, Phase], ElementGroup] = {}
        for index, state in self.states.items():
            if state.has_job or state.phase in FINISHED:
                continue
            wish = verdict.KILLED if index in self._to_kill else verdict.HALTED if index in self._to_halt else None
            phase, told = wish.outcome if wish else Phase.QUEUED, wish or array.WAITING
            if (key := (id(state), phase)) not in changed:
                warnings = state.warnings if phase == Phase.HALTED else []
                changed[key] = replace(state, phase=phase, reason=told.reason, message=told.message, warnings=warnings)
            self.states[index] = changed[key]

    def _summarise(self) -> None:
        by_object: defaultdict[int, list[int]] = defaultdict(list)
        for index, state in self.states.items():
            by_object[id(state)].append(index)
        by_content: defaultdict[bytes, list[int]] = defaultdict(list)
        for indexes in by_object.values():
            state = replace(self.states[indexes[0]], indexes="")
            if len(by_content) >= MAX_GROUPS_WITH_MESSAGES:
                state.message, state.warnings = "", [replace(it, message=it.reason) for it in state.warnings]
            by_content[msgspec.json.encode(state)] += indexes
        record = self._record
        record.groups = [
            replace(msgspec.json.decode(content, type=ElementGroup), indexes=spell_indexes(indexes))
            for content, indexes in by_content.items()
        ]
        record.counts = dict(Counter(str(state.phase) for state in self.states.values()))
        stopped = {index for index, state in self.states.items() if state.phase in (Phase.FAILED, Phase.HALTED)}
        record.failures = [failure for failure in record.failures if failure.index in stopped]
        self.status.attempt = max([self.status.attempt, *(group.attempts for group in record.groups)])

    def _conclude(self) -> None:
        spec, counts = self._job.spec, self._record.counts
        phase, told = array.phase_of(counts), f"Elements: {array.spell_counts(counts) or 'none'}."
        # A removed element is not counted, but may still hold hardware.
        is_busy = not all(element.is_at_rest for element in self._elements.values())
        if is_busy and (spec.kill or spec.suspend or phase in (*FINISHED, Phase.HALTED)):
            self.enter(Phase.HALTING, "Killed" if spec.kill else "Halted", told)
        elif phase == Phase.SUCCEEDED:
            self.enter(phase, "Completed", told)
        elif phase in FINISHED and (spec.kill or counts.keys() == {Phase.KILLED}):
            self.enter(Phase.KILLED, "Killed", told)
        elif phase in FINISHED:
            which = spell_indexes(index for index, state in self.states.items() if state.phase != Phase.SUCCEEDED)
            self.enter(Phase.FAILED, ELEMENTS_FAILED, f"{told} These did not succeed: {which[:MAX_MESSAGE]}.")
        elif phase == Phase.HALTED:
            self.enter(phase, "Halted", told)
        elif self._may_begin():
            self.due = self._next_elements()
            self._enter_progress(phase, told)

    def _enter_progress(self, phase: Phase, told: str) -> None:
        first = next((state for state in self.states.values() if state.has_job and state.reason), None)
        if phase == Phase.QUEUED and first:
            self.enter(phase, first.reason, f"{told} {first.message}")
        else:
            self.enter(phase, "Submitted" if phase == Phase.QUEUED else str(phase), told)

    def _next_elements(self) -> list[int]:
        active = [element for element in self._elements.values() if not element.is_at_rest]
        room = MAX_IN_LINE - sum(element.phase == Phase.QUEUED for element in active)
        if self._array.at_once:
            room = min(room, self._array.at_once - len(active))
        waiting = [index for index, state in self.states.items() if state.phase == Phase.QUEUED and not state.has_job]
        # One whose last TrainingJob has yet to be deleted keeps its turn.
        return [index for index in waiting[: max(0, room)] if index not in self._elements]
