"""Reads from a job's status what has happened to it, and words the message."""

from collections.abc import Iterator
from typing import NamedTuple

from jobkit.model import PIPELINE_LABEL, SERVICE_LABEL, Json
from jobkit.model.advice import advice, blamed_task
from jobkit.model.array import Elements
from jobkit.model.elastic import ElasticJob
from jobkit.model.health import NodeHealth, Response
from jobkit.model.job import Job
from jobkit.model.quantities import seconds
from jobkit.model.reports import short_id
from jobkit.model.status import FINISHED, HUNG, IDLE, IDLE_GPUS, Phase, PhaseChange

# Discord takes 2,000 characters.
MAX_BODY = 1750
ENDINGS = {Phase.SUCCEEDED: "succeeded", Phase.FAILED: "failed", Phase.KILLED: "was killed"}
TROUBLES = {HUNG: "seems to hang", IDLE_GPUS: "leaves its GPUs idle", IDLE: "has given up its idle GPUs"}


class Event(NamedTuple):
    key: str
    time: float
    # Each of these choices asks for it.
    kinds: tuple[str, ...]
    title: str
    body: str


def _changes(job: Job) -> list[PhaseChange]:
    if array := job.status.array:  # It may enter Running anew for every element.
        began = [PhaseChange(Phase.RUNNING, "", array.began_at)] if array.began_at else []
        return [*began, *(change for change in job.status.history if change.phase in FINISHED)]
    if not isinstance(job, ElasticJob):
        return job.status.history
    last = job.status.last_attempt
    ended = last.ended_at if last else job.metadata.creation_timestamp
    return [PhaseChange(job.phase, job.status.reason, ended)] if job.phase in FINISHED and ended else []


def events_of(job: Job) -> Iterator[Event]:
    """An array speaks for its elements, apart from their troubles.

    The end of a notebook, a shell or a server is worth a word only if it is a failure.
    """
    changes, is_service = _changes(job), SERVICE_LABEL in job.labels
    yield from _troubles(job)
    for place, change in enumerate(changes if not job.spec.element else []):
        kinds: tuple[str, ...] = ()
        what = body = ""
        if change.phase in FINISHED:
            kinds, what = ("end", "fail") if change.phase == Phase.FAILED else ("end",), ENDINGS[change.phase]
            body = (
                _ending(job)
                if place == len(changes) - 1 and job.phase in FINISHED
                else f"The reason was {change.reason}."
            )
            # The step that failed has told of it already.
            if change.reason == "DependencyFailed" and PIPELINE_LABEL in job.labels:
                continue
        elif change.phase == Phase.RUNNING:
            kinds, what = ("start",), "has started"
        elif change.phase == Phase.QUEUED and change.reason == "Preempted":
            kinds, what = ("preempt",), "was preempted"
            body = next((it.message for it in job.status.attempts if it.ended_at == change.time), "")
        if kinds and (not is_service or "end" not in kinds or "fail" in kinds):
            body = "\n\n".join(filter(None, [body[:MAX_BODY], f"See: jobkit status {job.name}"]))
            key = f"{short_id(job.uid)}/{change.phase}/{change.time}"
            yield Event(key, seconds(change.time), kinds, f"{job.name} {what}", body)


def _troubles(job: Job) -> Iterator[Event]:
    """Whoever wants to hear of a job's end or failure also wants to hear that it is getting nowhere."""
    for attempt in job.status.attempts:
        found = [(mark.reason, mark.time, mark.message) for mark in attempt.marks]
        if attempt.reason == IDLE and attempt.marks:
            found.append((IDLE, attempt.ended_at, attempt.message))
        for reason, time, message in (it for it in found if it[0] in TROUBLES):
            key, body = f"{short_id(job.uid)}/{reason}/{time}", f"{message}\n\nSee: jobkit status {job.title}"
            yield Event(key, seconds(time), ("end", "fail"), f"{job.title} {TROUBLES[reason]}", body)


def events_of_node(node: Json) -> Iterator[Event]:
    """These are for the operators."""
    name, health = node["metadata"]["name"], NodeHealth.of(node)
    for fault in health.faults:
        title = f"{name} is suspected" if fault.response == Response.SUSPECT else f"{name} has a fault"
        body = f"{fault.message} {health.consequence}\n\n{fault.fix}\n\nThen: jobkit cluster test-node {name}"
        yield Event(f"{name}/{fault.id}/{fault.time}", fault.time, ("fail",), title, body)


def _ending(job: Job) -> str:
    failures, culprit = job.status.array.failures if job.status.array else [], job
    if failures and job.phase == Phase.FAILED:
        culprit = Elements.of(job).as_job(failures[0].index)
    task = blamed_task(culprit)
    own = f"{culprit.title}: {culprit.status.message}" if culprit is not job else None
    lines = f"Last lines of {task.name}:\n{task.last_lines[-MAX_BODY // 2 :]}" if task and task.last_lines else None
    return "\n\n".join(filter(None, [job.status.message, own, lines, advice(culprit)]))
