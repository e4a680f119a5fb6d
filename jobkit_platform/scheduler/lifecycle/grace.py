"""A placed job may change its grace time, but not so that another job waits longer than it was promised."""

import math

from jobkit.model import Json
from jobkit.model.status import PLACED

PROMISED = "promisedGraceSeconds"


def keep_promise(spec: Json, attempt: Json) -> None:
    """Note the grace time that the queue counts on. With a time limit, others start by it, so it can only fall."""
    asked: int = spec["haltGraceSeconds"]
    noted: int = attempt.get(PROMISED, asked)
    attempt[PROMISED] = min(noted, asked) if "timeLimitSeconds" in spec else noted


def promised(spec: Json, status: Json) -> int:
    """Return the grace time that the queue counts on, for the next or the current attempt."""
    attempt = status["attempts"][-1] if status.get("phase") in PLACED else {}
    return int(attempt[PROMISED] if PROMISED in attempt else spec["haltGraceSeconds"])


def is_raised(spec: Json, status: Json) -> bool:
    return bool(spec["haltGraceSeconds"] > promised(spec, status))


def of_one_task(spec: Json, status: Json) -> int:
    """Return the grace time of a task that is evicted or replaced while its job goes on."""
    return int(min(spec["haltGraceSeconds"], promised(spec, status) if "timeLimitSeconds" in spec else math.inf))
