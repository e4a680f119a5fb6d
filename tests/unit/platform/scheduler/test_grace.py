"""What a placed job can gain by changing its own times."""

import pytest

from jobkit_platform.scheduler.lifecycle.demands import longest_stay
from jobkit_platform.scheduler.lifecycle.phases import Tenure
from tests.support import role
from tests.unit.platform.scheduler.life import Life

DAY = 86400


def running(*roles, **spec):
    life = Life(*roles, **spec)
    life.run_all()
    return life


def test_a_limit_that_is_set_after_placement_is_a_promise_too():
    life = running()
    life.reconcile(timeLimitSeconds=100)
    promised = longest_stay(life.job, life.job.status)
    life.reconcile(100, haltGraceSeconds=DAY)
    assert 100 + life.grace == promised == 160


def test_a_lowered_grace_time_cannot_be_taken_back_at_the_limit():
    life = running(timeLimitSeconds=100, haltGraceSeconds=DAY)
    life.reconcile(haltGraceSeconds=5)
    promised = longest_stay(life.job, life.job.status)
    life.reconcile(100, haltGraceSeconds=DAY)
    assert 100 + life.grace == promised == 105


def test_a_grace_time_cannot_rise_between_the_decision_to_stop_and_the_signal():
    life = running(timeLimitSeconds=100)
    life.reconcile(100)
    life.reconcile(haltGraceSeconds=DAY)
    assert life.grace == 60


def test_lingering_ends_at_the_time_limit():
    life = running(role(replicas=2, minSucceeded=1), timeLimitSeconds=100, lingerSeconds=DAY)
    life.end(0)
    assert "stopping" not in life.status
    life.reconcile(100)
    assert life.remove_pods() == "Succeeded"


@pytest.mark.parametrize(
    ("own", "asked", "outranked", "expected"),
    [(60, DAY, False, DAY), (60, DAY, True, 300), (60, 200, True, 200), (900, DAY, True, 900)],
)
def test_a_raise_gives_no_more_than_a_preemption_would_while_a_higher_priority_waits(own, asked, outranked, expected):
    life = running(haltGraceSeconds=own)
    life.reconcile(tenure=Tenure(outranked=outranked), suspend=True, haltGraceSeconds=asked)
    assert life.grace == expected
    assert (f"{expected} s" in life.status["message"]) == (expected < asked)
