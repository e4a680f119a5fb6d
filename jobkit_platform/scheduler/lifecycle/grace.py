"""A placed job may change its grace time, but not so that another job waits longer than it was promised."""

from jobkit.model.spec import JobSpec
from jobkit.model.status import PLACED, AttemptStatus, JobStatus


def keep_promise(spec: JobSpec, attempt: AttemptStatus) -> None:
    """Note the grace time that the queue counts on. With a time limit, others start by it, so it can only fall."""
    if attempt.promised_grace_seconds is None or spec.time_limit_seconds:
        attempt.promised_grace_seconds = capped(spec, attempt.promised_grace_seconds)


def capped(spec: JobSpec, most: int | None) -> int:
    """Return the grace time that the job asks for, but no more than `most`, if that is given."""
    return spec.halt_grace_seconds if most is None else min(spec.halt_grace_seconds, most)


def promised(spec: JobSpec, status: JobStatus) -> int:
    """Return the grace time that the queue counts on, for the next or the current attempt."""
    noted = status.attempts[-1].promised_grace_seconds if status.phase in PLACED else None
    return spec.halt_grace_seconds if noted is None else noted


def is_raised(spec: JobSpec, status: JobStatus) -> bool:
    return spec.halt_grace_seconds > promised(spec, status)


def of_one_task(spec: JobSpec, status: JobStatus) -> int:
    """Return the grace time of a task that is evicted or replaced while its job goes on."""
    return capped(spec, promised(spec, status) if spec.time_limit_seconds else None)
