"""What a placed job can gain by changing its own times."""

import json

import pytest

from jobkit_platform.scheduler.lifecycle.attempt import Facts
from jobkit_platform.scheduler.lifecycle.demands import longest_stay
from jobkit_platform.scheduler.lifecycle.progress import Progress, Standing
from jobkit_platform.scheduler.lifecycle.verdict import halt_grace
from tests.support import role
from tests.unit.platform.scheduler.test_lifecycle import Life

DAY = 86400


def running(*roles, **spec):
    life = Life(*roles, **spec)
    life.run_all()
    return life


def granted(life):
    return halt_grace(life.job.spec, life.status["stopping"])


def test_a_limit_that_is_set_after_placement_is_a_promise_too():
    life = running()
    life.turn(timeLimitSeconds=100)
    promised = longest_stay(life.job, life.status)
    life.turn(100, haltGraceSeconds=DAY)
    assert 100 + granted(life) == promised == 160


def test_a_lowered_grace_time_cannot_be_taken_back_at_the_limit():
    life = running(timeLimitSeconds=100, haltGraceSeconds=DAY)
    life.turn(haltGraceSeconds=5)
    promised = longest_stay(life.job, life.status)
    life.turn(100, haltGraceSeconds=DAY)
    assert 100 + granted(life) == promised == 105


def test_a_grace_time_cannot_rise_between_the_decision_to_stop_and_the_signal():
    life = running(timeLimitSeconds=100)
    life.turn(100)
    life.turn(haltGraceSeconds=DAY)
    assert granted(life) == 60


def test_lingering_ends_at_the_time_limit():
    life = running(role(replicas=2, minSucceeded=1), timeLimitSeconds=100, lingerSeconds=DAY)
    life.end(0)
    assert "stopping" not in life.status
    life.turn(100)
    assert life.remove_pods() == "Succeeded"


@pytest.mark.parametrize(
    ("own", "asked", "outranked", "expected"),
    [(60, DAY, False, DAY), (60, DAY, True, 300), (60, 200, True, 200), (900, DAY, True, 900)],
)
def test_a_raise_gives_no_more_than_a_preemption_would_while_a_higher_priority_waits(own, asked, outranked, expected):
    life = running(haltGraceSeconds=own)
    life.job.spec.update(suspend=True, haltGraceSeconds=asked)
    progress = Progress(life.job, Facts(life.now, life.pods), Standing(outranked=outranked))
    progress.advance()
    life.job.resource["status"] = json.loads(json.dumps(progress.status))
    assert granted(life) == expected
    assert (f"{expected} s" in life.status["message"]) == (expected < asked)
