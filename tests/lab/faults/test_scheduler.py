"""The scheduler dies, is deposed, or gets no sense from the API server. And the referee is shown to notice flaws."""

import signal
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import pytest

from jobkit.errors import JobkitError
from tests.lab.faults import hosts
from tests.lab.faults import referee as rules
from tests.lab.faults.meddling import acts_on_a_job, garbler, killer, meddling
from tests.lab.faults.rounds import rounds
from tests.proxy import Fault

BROKEN = "tests.lab.faults.broken_scheduler"


@pytest.mark.parametrize(
    "chance", [0.1, pytest.param(0.3, marks=pytest.mark.slow), pytest.param(1, marks=pytest.mark.slow)]
)
def test_the_scheduler_is_killed_between_two_writes(arena, replicas, dice, injected, chance):
    (scheduler,) = replicas(1)
    with killer(scheduler, dice, injected, chance):
        arena.busy_spell()
    arena.settle()


@rounds(10)
def test_requests_are_refused_replies_are_lost_and_watches_expire(arena, replicas, dice, injected, round_):
    (scheduler,) = replicas(1)
    with garbler(scheduler, dice, injected):
        arena.busy_spell()
    arena.settle()


@pytest.mark.parametrize(
    "how",
    ["ended", *(pytest.param(how, marks=pytest.mark.slow) for how in ("killed", "frozen", "cut off"))],
)
def test_leadership_changes_hands(arena, replicas, dice, injected, how):
    pair, handovers = replicas(2), []

    def hand_over(old, new, began):
        arena.until(new.leads, "the stand-by to lead")
        known = len(old.proxy.requests)
        arena.until(lambda: any(request.watch for request in new.proxy.requests[began:]), "it to read the cluster")
        if how == "frozen":
            old.process.send_signal(signal.SIGCONT)
        elif how != "cut off":
            old.process.wait()
            old.start()
        away.discard(old)
        back = len(old.proxy.requests)
        arena.until(lambda: len(old.proxy.requests) > back + 3, "the old leader to stand by")
        assert not [request for request in old.proxy.requests[known:] if request.is_write]
        injected(f"leader {how}")

    def meddle(old, new):
        def depose(_):
            number = {"ended": signal.SIGTERM, "killed": signal.SIGKILL, "frozen": signal.SIGSTOP}.get(how, 0)
            old.process.send_signal(number)

        def choose(request):
            if old in away and how == "cut off":
                return Fault(503)
            if acts_on_a_job(request) and len(handovers) < 3 and all(map(done, handovers)) and dice.random() < 0.15:
                away.add(old)
                handovers.append(background.submit(hand_over, old, new, len(new.proxy.requests)))
                return Fault(after=depose)
            return None

        return meddling(old.proxy, choose)

    away, done = set(), Future.done
    with ThreadPoolExecutor() as background, meddle(*pair), meddle(*reversed(pair)):
        while not handovers:
            arena.busy_spell()
        for handover in handovers:
            handover.result()
    arena.settle()


def restart_under_load(arena, scheduler, flaw):
    arena.trains(arena.submit(tasks=2, gpus=4))
    scheduler.restart(BROKEN, flaw)
    arena.reaches(arena.submit(tasks=2, gpus=4), "NoRoom")


def halt_and_resume(arena, *_):
    arena.trains(job := arena.submit(gpus=4))
    with suppress(JobkitError):
        arena.client.halt(job)
        arena.client.resume(job)


def cut_off(arena, *_):
    arena.trains(job := arena.submit(gpus=4))
    with hosts.cut_off(arena, arena.nodes(job)[0]):
        arena.trains(job, attempt=2)


@pytest.mark.parametrize(
    ("flaw", "story", "rule"),
    [
        ("forgets-running-jobs", restart_under_load, rules.NO_CELL_TWICE),
        pytest.param("drops-halted-jobs", halt_and_resume, rules.NO_JOB_LOST, marks=pytest.mark.slow),
        pytest.param("takes-a-halt-for-success", halt_and_resume, rules.RIGHT_END, marks=pytest.mark.slow),
        pytest.param(
            "keeps-cells", lambda arena, *_: arena.submit(gpus=1), rules.NO_CELL_LEAKED, marks=pytest.mark.slow
        ),
        pytest.param("does-not-fence", cut_off, rules.ONE_WRITER, marks=pytest.mark.slow),
    ],
)
def test_the_referee_catches_a_broken_scheduler(arena, replicas, flaw, story, rule):
    (scheduler,) = replicas(1, BROKEN, flaw)
    if flaw == "keeps-cells":
        arena.patience = 30
    with pytest.raises(rules.Violation) as caught:
        story(arena, scheduler, flaw)
        arena.settle()
    assert caught.value.rule == rule, caught.value
    scheduler.restart()
