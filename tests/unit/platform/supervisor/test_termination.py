"""The clock is simulated, so that one signal's handler can be run in the middle of the other's."""

from types import SimpleNamespace

import pytest

from jobkit_platform.supervisor import termination


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100, interruptions=[])

    def monotonic():
        if clock.interruptions:
            clock.interruptions.pop()()
        return clock.now

    monkeypatch.setattr(termination, "time", SimpleNamespace(monotonic=monotonic))
    return clock


@pytest.mark.parametrize(("first", "second"), [("note_sigcont", "note_sigterm"), ("note_sigterm", "note_sigcont")])
def test_a_shutdown_is_known_when_one_handler_interrupts_the_other(clock, first, second):
    signals = termination.Termination()
    clock.interruptions.append(getattr(signals, second))
    getattr(signals, first)()
    assert signals.is_asked and signals.is_shutdown


def test_a_sigcont_long_before_is_no_shutdown(clock):
    signals = termination.Termination()
    signals.note_sigcont()
    assert not signals.is_asked and not signals.is_shutdown
    clock.now += 60
    signals.note_sigterm()
    assert signals.is_asked and not signals.is_shutdown


def test_a_later_sigterm_does_not_undo_a_shutdown(clock):
    signals = termination.Termination()
    signals.note_sigterm()
    signals.note_sigcont()
    clock.now += 60
    signals.note_sigterm()
    assert signals.is_shutdown
