"""An array is one job with many elements. While an element waits in line or runs, it has a TrainingJob of its own."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from jobkit.errors import InvalidJob, NotFound
from jobkit.model import API_VERSION, ARRAY_LABEL, KIND, Json, input_variable
from jobkit.model.job import Job
from jobkit.model.spec import MAX_ELEMENTS, MAX_INDEX, ArraySpec, ElementSpec
from jobkit.model.status import FINISHED, AttemptStatus, ElementGroup, JobStatus, Phase
from jobkit.model.volume import OUTPUT, as_tasks_see, element_folder

_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?", re.ASCII)
_ELEMENTS = re.compile(r"([a-z][-a-z0-9]*)\.(\d[-\d,:]*)", re.ASCII)
# These are the settings of the whole, which an element does not inherit.
_OF_THE_WHOLE = (
    "array",
    "after",
    "afterWhen",
    "rerun",
    "suspend",
    "kill",
    "ttlSecondsAfterFinished",
    "displayName",
    "notify",
)
WAITING = ElementGroup("", Phase.QUEUED, "WaitingForTurn", "Waiting for its turn in the array.")


def parse_indexes(text: str) -> set[int]:
    """Read numbers and ranges, such as `0-9,20,30-40:2`."""
    indexes: set[int] = set()
    for part in text.split(",") if text else ():
        if not (found := _RANGE.fullmatch(part)):
            raise InvalidJob(f"{part[:40]!r} is no index or range. Write them as in 0-9,20,30-40:2.")
        first, last, step = int(found[1]), int(found[2] or found[1]), int(found[3] or 1)
        if last < first or not step:
            raise InvalidJob(f"The range {part} is empty. Write FIRST-LAST, or FIRST-LAST:STEP.")
        indexes.update(range(first, last + 1, step)[: MAX_ELEMENTS + 1])
        if len(indexes) > MAX_ELEMENTS:
            raise InvalidJob(f"An array has at most {MAX_ELEMENTS:,} elements. Give each more work, or submit several.")
        if last > MAX_INDEX:
            raise InvalidJob(f"An element's index is at most {MAX_INDEX:,}.")
    return indexes


def spell_indexes(indexes: Iterable[int]) -> str:
    ordered, parts, start = sorted(indexes), [], 0
    while start < len(ordered):
        end = min(start + 1, len(ordered) - 1)
        step = ordered[end] - ordered[start]
        while end + 1 < len(ordered) and ordered[end + 1] - ordered[end] == step:
            end += 1
        if step != 1 and end - start < 3:
            end = start
        parts.append(f"{ordered[start]}-{ordered[end]}{f':{step}' * (step > 1)}" if end > start else str(ordered[end]))
        start = end + 1
    return ",".join(parts)


def split_name(name: str) -> tuple[str, set[int]] | None:
    """Return the array and the indexes that a name such as `sweep.3` or `sweep.0-5,9` stands for."""
    found = _ELEMENTS.fullmatch(name)
    return (found[1], parse_indexes(found[2])) if found else None


def points_in(array: ArraySpec) -> int:
    return len(array.points) or math.prod(map(len, array.grid))


def checked_indexes(array: ArraySpec) -> set[int]:
    """Return all the indexes, if the array is as the client would have written it."""
    indexes = parse_indexes(array.indexes)
    for wish in (array.halted, array.killed, array.removed, array.rerun_only):
        parse_indexes(wish)
    rows = array.points or [[""] * len(array.grid)]
    if any(len(row) != len(array.names) for row in rows) or (array.names and max(indexes) >= points_in(array)):
        raise InvalidJob("The array's grid or points do not give each element one value for each name.")
    return indexes


def values_of(array: ArraySpec, index: int) -> dict[str, str]:
    """In a grid, the last name's value changes fastest."""
    if array.points:
        return dict(zip(array.names, array.points[index], strict=True))
    chosen = []
    for values in reversed(array.grid):
        index, place = divmod(index, len(values))
        chosen.append(values[place])
    return dict(zip(array.names, reversed(chosen), strict=True))


def states_in(status: JobStatus) -> dict[int, ElementGroup]:
    groups = status.array.groups if status.array else []
    return {index: group for group in groups for index in parse_indexes(group.indexes)}


def element_name(array: Job, index: int) -> str:
    """A user's own job names have single hyphens, so this one is free."""
    return f"{array.name}--{index}"


def element_resource(job: Job, index: int, state: ElementGroup) -> Json:
    """Return the TrainingJob in which an element goes on from that state."""
    assert job.spec.array
    spec = job.spec.copy()
    inputs = [
        {"name": input_variable(name), "value": as_tasks_see(folder, OUTPUT)}
        for name, folder in job.status.inputs.items()
    ]
    for role in spec.roles:
        main = role.main | ({"env": [*inputs, *(role.main.get("env") or [])]} if inputs else {})
        main |= {"image": pinned.image} if (pinned := job.status.images.get(role.name)) else {}
        role.template = role.template | {"spec": role.pod | {"containers": [main, *role.pod["containers"][1:]]}}
    past = state.attempts, state.retries, state.run_seconds, state.lost_attempts
    spec.element = ElementSpec(job.name, job.folder, index, values_of(job.spec.array, index), *past)
    owner = {"apiVersion": API_VERSION, "kind": KIND, "name": job.name, "uid": job.uid, "controller": True}
    metadata = {"name": element_name(job, index), "labels": {ARRAY_LABEL: job.uid}, "ownerReferences": [owner]}
    own = {key: value for key, value in spec.to_json().items() if key not in _OF_THE_WHOLE}
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata | {"namespace": job.namespace}, "spec": own}


def phase_of(counts: Collection[str]) -> Phase:
    """Return the phase of a set of elements, given the phases that occur in it."""
    order = (Phase.RUNNING, Phase.STARTING, Phase.HALTING, Phase.QUEUED, Phase.HALTED, Phase.FAILED, Phase.KILLED)
    return next((phase for phase in order if phase in counts), Phase.SUCCEEDED)


def spell_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[phase]:,} {phase.lower()}" for phase in Phase if counts.get(phase))


@dataclass(frozen=True)
class Elements:
    """Some of an array's elements, as the array's own status tells of them."""

    job: Job
    indexes: frozenset[int]

    @classmethod
    def of(cls, job: Job, indexes: set[int] | None = None) -> "Elements":
        """None stands for all the elements."""
        if not (array := job.spec.array):
            raise NotFound(f"{job.name} is no array, so it has no elements. Name it as {job.name}.")
        present = parse_indexes(array.indexes) - parse_indexes(array.removed)
        if indexes and (missing := indexes - present):
            has = spell_indexes(present)[:200] or "none"
            raise NotFound(f"{job.name} has no element {spell_indexes(missing)[:200]}. It has {has}.")
        return cls(job, frozenset(indexes or present))

    @property
    def name(self) -> str:
        return f"{self.job.name}.{spell_indexes(self.indexes)}"

    @property
    def array(self) -> ArraySpec:
        assert self.job.spec.array
        return self.job.spec.array

    @cached_property
    def states(self) -> dict[int, ElementGroup]:
        known = states_in(self.job.status)
        return {index: known.get(index, WAITING) for index in sorted(self.indexes)}

    @property
    def counts(self) -> dict[str, int]:
        return Counter(state.phase for state in self.states.values())

    @property
    def phase(self) -> Phase:
        # An array can fail as a whole, before any element has started.
        phase = phase_of(self.counts)
        return self.job.phase if self.job.finished and phase not in FINISHED else phase

    @property
    def finished(self) -> bool:
        return self.job.up_to_date and self.phase in FINISHED

    @property
    def is_at_rest(self) -> bool:
        return self.job.up_to_date and self.phase in (*FINISHED, Phase.HALTED)

    def in_phase(self, *phases: Phase) -> set[int]:
        return {index for index, state in self.states.items() if state.phase in phases}

    def folder(self, index: int) -> str:
        return element_folder(self.job.folder, index)

    @property
    def folders(self) -> list[str]:
        """The folders and the outputs of those that have run."""
        return [path for index, state in self.states.items() if state.attempts for path in self.folders_of(index)]

    def folders_of(self, index: int) -> tuple[str, str]:
        return self.folder(index), f"{self.job.folder}/{OUTPUT}/{index}"

    def as_job(self, index: int) -> Job:
        """Return an element that has no TrainingJob just now, as if it had one."""
        state, whole = self.states[index], self.job.status.array
        status = JobStatus(state.phase, state.reason, state.message, attempt=state.attempts, warnings=state.warnings)
        status.folder, status.images = self.folder(index), self.job.status.images
        if failure := next((it for it in (whole.failures if whole else ()) if it.index == index), None):
            status.tasks, status.attempts = [failure.task], [failure.attempt]
        elif state.checkpoint_time:
            status.attempts = [AttemptStatus(state.attempts, "", checkpoint_time=state.checkpoint_time)]
        resource = element_resource(self.job, index, state)
        resource["spec"]["suspend"] = state.phase == Phase.HALTED
        return Job(resource | {"status": status.to_json()})


def add_to(wish: str, indexes: Iterable[int]) -> str:
    return spell_indexes(parse_indexes(wish).union(indexes))


def ask_to_resume(job: Job, indexes: set[int] | None) -> None:
    """Edit an array's spec so that these elements go on, or all of them. Those that have succeeded stay."""
    chosen, spec = Elements.of(job, indexes), job.spec
    halted = Elements.of(job).indexes if spec.suspend else parse_indexes(chosen.array.halted)
    chosen.array.halted = spell_indexes(halted - chosen.indexes)
    if chosen.in_phase(Phase.FAILED) or job.phase == Phase.FAILED:
        # An earlier request may be waiting for the scheduler.
        waiting = spec.rerun > job.status.rerun
        is_for_all = indexes is None or (waiting and not chosen.array.rerun_only)
        chosen.array.rerun_only = "" if is_for_all else add_to(chosen.array.rerun_only * waiting, chosen.indexes)
        spec.rerun = job.status.rerun + 1
