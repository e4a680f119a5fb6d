"""A worker is taken away from a gang, in each way and at each moment."""

import time
from contextlib import contextmanager

import pytest

from tests.lab.faults import hosts
from tests.lab.faults.arena import WORKERS
from tests.lab.faults.rounds import rounds

LATEST_STRIKE_SECONDS = 1.5


def while_training(arena, gang, dice):
    time.sleep(dice.random() * LATEST_STRIKE_SECONDS)  # The moment is the input here.


def in_a_save(arena, gang, dice):
    arena.hold(gang, "save")
    arena.is_held(gang)


def in_a_halt(arena, gang, dice):
    arena.hold(gang, "halt")
    arena.client.halt(gang, wait=False)
    arena.is_held(gang)


def at_a_start(arena, gang, dice):
    arena.client.halt(gang)
    arena.client.resume(gang)
    arena.until(lambda: arena.job(gang).status.attempt == 2, "the gang to be placed again")
    while_training(arena, gang, dice)


MOMENTS = (while_training, in_a_save, in_a_halt, at_a_start)


@contextmanager
def struck(arena, dice, round_, fault):
    """Yields a gang and the host that it has lost. In every other lap of the moments, it begins on both hosts."""
    moment, lap = MOMENTS[round_ % len(MOMENTS)], round_ // len(MOMENTS)
    if lap % 2:
        arena.trains(gang := arena.submit(tasks=2, gpus=1))
    else:
        gang = arena.spanning_gang()
    arena.ends[gang].late_notes = 2 * (fault is hosts.frozen)
    moment(arena, gang, dice)
    victim = dice.choice(arena.nodes(gang))
    if fault is hosts.powered_off:  # A real power cut leaves new files so.
        hosts.on(victim, "truncate --no-create --size=0 /var/lib/cni/results/*")
    with fault(arena, victim):
        arena.release(gang)
        yield gang, victim


def goes_on(arena, gang, attempt):
    if arena.job(gang).spec.suspend:
        arena.reaches(gang, "Halted")
        arena.client.resume(gang)
    arena.trains(gang, attempt)


@rounds(10, quick=0)
@pytest.mark.parametrize("fault", [hosts.powered_off, hosts.cut_off, hosts.frozen])
def test_a_gang_goes_on_without_a_lost_worker_which_does_no_harm_when_it_returns(arena, dice, injected, fault, round_):
    with struck(arena, dice, round_, fault) as (gang, victim):
        injected(f"worker {fault.__name__.replace('_', ' ')}, then returns")
        attempt = arena.job(gang).status.attempt
        is_whole = set(arena.nodes(gang)) == {victim} and attempt == 1 and not arena.job(gang).spec.suspend
        if fault is hosts.cut_off and is_whole:  # It trains on, so the next attempt has a rival.
            arena.trains(gang)
        goes_on(arena, gang, attempt + 1)
        assert set(arena.nodes(gang)) == set(WORKERS) - {victim}
        assert arena.job(gang).status.attempts[attempt - 1].reason in ("NodeLost", "Halted")
    arena.trains(gang, attempt + 1)
    arena.settle()


@rounds(10, quick=0)
def test_a_worker_reboots_before_it_is_missed_at_no_cost(arena, dice, injected, round_):
    with struck(arena, dice, round_, hosts.powered_off) as (gang, _):
        injected("worker reboots")
        status = arena.job(gang).status
        if len(set(arena.nodes(gang))) > 1 and status.attempt == 1:
            arena.until(lambda: arena.job(gang).status.stopping, "its peer to crash")
    goes_on(arena, gang, attempt=2)
    arena.settle()
