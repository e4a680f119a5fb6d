import pytest

from jobkit.model.health import Card, Fault, NodeHealth, NodeReport, Response
from jobkit.model.job import Job
from jobkit.model.quantities import timestamp
from jobkit_platform.scheduler.health.rules import Peer, may_close, next_health, strike
from jobkit_platform.scheduler.health.streaks import Streaks
from tests.support import training_job

NOW, OPEN = 1_800_000_000, [Peer(0, True)]


def report(response=None, offered=True, name="1"):
    faults = (
        [Fault(name, response, "It broke.", "Mend it.", NOW, "sick", passes=response == Response.SUSPECT)]
        if response
        else []
    )
    return NodeReport(NOW, [Card("sick", 0, is_offered=offered), Card("well", 1)], [], faults)


@pytest.mark.parametrize(
    ("response", "offered", "closed", "moved"),
    [
        (Response.SUSPECT, True, False, []),
        (Response.RETIRE, False, False, []),
        (Response.RETIRE, True, True, []),
        (Response.CARD, False, False, ["sick"]),
        (Response.CARD, True, True, ["sick"]),
        (Response.NODE, False, True, ["sick", "well"]),
    ],
)
def test_healthy_cards_stay_in_use_only_while_the_sick_one_cannot_be_handed_out(response, offered, closed, moved):
    health = next_health(NodeHealth(), seen := report(response, offered), [], OPEN, NOW)
    assert bool(health.closed_at) == closed
    assert [card for card in ("sick", "well") if strike(health, seen, [card])] == moved
    assert not strike(health, seen, [])


def test_a_fault_outlasts_a_reboot_and_a_suspicion_does_not():
    health = next_health(NodeHealth(), report(Response.CARD, offered=False), [], OPEN, NOW)
    assert next_health(health, report(), [], OPEN, NOW).closed_at == NOW
    health = next_health(NodeHealth(), report(Response.SUSPECT), [], OPEN, NOW)
    assert next_health(health, report(), [], OPEN, NOW) == NodeHealth()


def test_a_test_forgives_an_error_but_not_its_repetition():
    tested = NodeHealth(forgiven=["1"])
    assert next_health(tested, report(Response.NODE), [], OPEN, NOW) == tested
    again = next_health(tested, report(Response.NODE, name="2"), [], OPEN, NOW)
    assert again.closed_at
    assert next_health(again, report(Response.NODE, name="3"), [], OPEN, NOW) == again


@pytest.mark.parametrize(
    ("nodes", "at_once", "in_the_end"), [(1, 0, 0), (2, 1, 1), (3, 2, 2), (25, 3, 13), (200, 20, 100)]
)
def test_a_false_alarm_on_every_node_closes_few_at_once_and_never_most(nodes, at_once, in_the_end):
    closed = [0] * nodes
    for hour in range(12):
        for place in (place for place in range(nodes) if not closed[place]):
            peers = [Peer(when, not when) for other, when in enumerate(closed) if other != place]
            closed[place] = NOW + 3601 * hour if may_close(peers, NOW + 3601 * hour) else 0
    assert (closed.count(NOW), sum(map(bool, closed))) == (at_once, in_the_end)


def test_the_last_working_node_stays_open_and_keeps_its_jobs():
    health = next_health(NodeHealth(), seen := report(Response.NODE), [], [Peer(0, False)] * 9, NOW)
    assert (health.closed_at, health.held_open, strike(health, seen, ["sick"])) == (0, True, None)


class Endings:
    def __init__(self):
        self.streaks, self._count = Streaks(), 0

    def add(self, user, node="bad", phase="Failed", reason="Error", cause=""):
        self._count += 1
        resource = training_job("job")
        resource["metadata"] |= {"uid": str(self._count), "namespace": f"user-{user}"}
        resource["status"] = {
            "phase": phase,
            "reason": reason,
            "finishedAt": timestamp(NOW + self._count),
            "tasks": [{"role": "worker", "index": 0, "state": phase, "node": node, "cause": cause}],
            "attempts": [{"number": 1, "startedAt": timestamp(NOW), "task": "worker-0"}],
        }
        self.streaks.observe(Job(resource))
        return [fault.response for fault in self.streaks.faults("bad", 0, NOW + 1000)]


def test_one_users_failures_and_programs_own_say_nothing_of_a_node():
    endings = Endings()
    assert [endings.add("ann") for _ in range(20)][-1] == []
    assert endings.add("bob", reason="OutOfMemory") == endings.add("bob", cause="NoModule") == []
    assert endings.add("bob") == [Response.SUSPECT]
    assert endings.add("bob", phase="Succeeded") == []


def test_failures_make_only_their_own_node_suspect_and_only_until_its_test():
    endings = Endings()
    assert [endings.add(user) for user in "abcabcabca"][2:] == [[], *[[Response.SUSPECT]] * 7]
    assert endings.streaks.faults("bad", NOW + 500, NOW + 1000) == endings.streaks.faults("good", 0, NOW + 1000) == []
