"""Whose turn it is, and who has to leave."""

import pytest

from tests.unit.platform.scheduler.placement_world import divided, node, sweep, tasks

HOUR = 3600


def test_small_jobs_do_not_pass_a_waiting_gang_but_cpu_jobs_and_borrowers_do():
    world = divided(a=4, b=4)
    world.submit("running", tasks(1, 1))
    world.submit("large", tasks(2, 4))
    world.submit("small", tasks(1, 1))
    assert (world.reason("large"), world.reason("small")) == ("NoRoom", "BehindOtherJobs")
    assert world.submit("cpu", tasks(1, 0))
    assert world.submit("borrower", tasks(1, 1), priority=-1)
    assert world.submit("urgent", tasks(1, 1), priority=5)
    world.end("running")
    world.end("urgent")
    assert world.reason("large") == "Preempting"
    assert world.finish_halts() == {"borrower"}
    assert world.running() == {"cpu", "large"}


def test_a_borrower_whose_priority_is_raised_above_those_that_wait_gets_its_cells_back():
    world = divided(a=4, b=4)
    world.submit("raised", tasks(1, 4))
    world.submit("other", tasks(1, 4))
    world.submit("large", tasks(2, 4))
    world.reprioritise("raised", priority=-1)
    world.reprioritise("raised", priority=500)
    world.end("other")
    assert (world.stopping(), world.reason("large")) == (set(), "NoRoom")


def test_a_job_that_cannot_fit_blocks_nobody_and_starts_when_a_node_returns():
    world = divided(a=4, big=8)
    world.set_node("big", usable=False)
    world.submit("huge", tasks(1, 8))
    assert world.reason("huge") == "TooLarge"
    assert "8 GPU" in world.queue.tickets["huge"].wait.message
    assert world.submit("small", tasks(1, 1)) == ["a"]
    world.set_node("big", usable=True)
    assert world.where("huge") == ["big"]


def test_a_head_whose_node_fails_steps_out_of_line():
    world = divided(a=4, b=4)
    (busy,) = world.submit("running", tasks(1, 4))
    world.submit("head", tasks(2, 4))
    world.submit("small", tasks(1, 1))
    world.set_node(busy, usable=False)
    assert world.reason("head") == "TooLarge"
    assert world.where("small")


def test_one_virtual_cluster_or_model_never_blocks_another():
    world = divided(
        {"x": "1 node of K80, 1 node of V100", "y": "1 node of K80"}, a=(4, "K80"), b=(4, "K80"), c=(8, "V100")
    )
    world.submit("running", tasks(1, 1, sku="V100"), vc="x")
    for number in range(150):
        world.submit(f"blocked-{number}", tasks(1, 8), vc="x", priority=0)
    assert world.submit("other-model", tasks(1, 4), vc="x")
    assert world.submit("other-team", tasks(1, 4), vc="y")


def test_priority_comes_before_fair_share_and_that_before_age():
    world = divided(a=1)
    world.submit("running", tasks(1, 1), user="ann", priority=9)
    for name, user, priority in [("ann-1", "ann", 0), ("bob-1", "bob", 0), ("bob-2", "bob", 0), ("urgent", "ann", 1)]:
        world.submit(name, tasks(1, 1), user=user, priority=priority)
    order = []
    while world.jobs:
        (name,) = world.running()
        order.append(name)
        world.now += 5 * HOUR if name == "bob-1" else HOUR
        world.end(name)
    assert order == ["running", "urgent", "bob-1", "ann-1", "bob-2"]


def test_a_burst_is_shared_out_between_users():
    world = divided(a=4)
    for user in ("ann", "bob"):
        for number in range(4):
            world.submit(f"{user}-{number}", tasks(1, 1), user=user, admit=False)
    world.admit_all()
    assert world.running() == {"ann-0", "ann-1", "bob-0", "bob-1"}


def test_a_heavy_users_gang_is_not_starved_by_a_stream_of_newcomers():
    world = divided(a=4)
    for number in range(4):
        world.submit(f"old-{number}", tasks(1, 1), user="ann")
    world.now += HOUR
    world.submit("gang", tasks(1, 4), user="ann")
    for number in range(4):
        world.end(f"old-{number}")
        world.submit(f"new-{number}", tasks(1, 1), user=f"user-{number}")
    assert world.running() == {"gang"}


@pytest.mark.parametrize(
    ("running", "small", "passes"),
    [
        ({"seconds": 10 * HOUR}, {"seconds": 9 * HOUR}, True),
        ({"seconds": 10 * HOUR}, {"seconds": 11 * HOUR}, False),
        ({"seconds": 10 * HOUR}, {}, False),
        ({}, {"seconds": 60}, False),  # the running job may end at any moment
        ({}, {"priority": 4}, True),
    ],
)
def test_backfill_only_if_it_cannot_delay_the_head(running, small, passes):
    world = divided(a=4, b=4)
    world.submit("running", tasks(1, 4), priority=5, **running)
    world.submit("head", tasks(2, 4), priority=5)
    assert bool(world.submit("small", tasks(1, 1), **{"priority": 5} | small)) == passes


def test_a_head_that_will_not_preempt_lets_no_lower_priority_pass():
    world = divided(a=4, b=4)
    world.submit("running", tasks(1, 4))
    world.submit("head", tasks(2, 4), priority=5, preempt=False)
    assert (world.submit("small", tasks(1, 1)), world.stopping()) == ([], set())
    world.reprioritise("head", preempt=True)
    assert world.stopping() == {"running"}


def test_positions_and_starts_follow_the_time_limits_as_far_as_there_are_any():
    world, start = divided(a=4), 1000
    world.submit("running", tasks(1, 4), seconds=HOUR)
    world.submit("first", tasks(1, 2), seconds=HOUR)
    world.submit("second", tasks(1, 2))
    world.submit("third", tasks(1, 2), seconds=HOUR)
    world.submit("fourth", tasks(1, 4), seconds=HOUR)
    expected = {"first": (1, start + HOUR), "second": (2, start + HOUR), "third": (3, start + 2 * HOUR)}
    assert world.outlook() == world.outlook() == expected | {"fourth": (4, None)}
    assert (world.running(), world.borrows("running")) == ({"running"}, False)


def test_nobody_is_preempted_unless_the_job_then_fits():
    world = divided(a=4, b=4)
    world.submit("equal", tasks(1, 3), priority=5)
    world.submit("low", tasks(1, 4))
    world.submit("urgent", tasks(2, 4), priority=5)
    assert (world.stopping(), world.borrows("low")) == (set(), False)
    world.end("equal")
    assert world.finish_halts() == {"low"}
    assert world.running() == {"urgent"}


def test_the_fewest_victims_go_and_of_those_the_smallest():
    world = divided(a=4, b=4, c=4, d=4)
    world.submit("wide", tasks(2, 4))
    for number in range(4):
        world.submit(f"tiny-{number}", tasks(1, 1))
    world.submit("whole", tasks(1, 4))
    world.submit("urgent", tasks(1, 4), priority=1)
    assert world.stopping() == {"whole"}


def test_the_lowest_priority_goes_first():
    world = divided(a=4, b=4)
    world.submit("middle", tasks(1, 4), priority=5)
    world.submit("low-1", tasks(1, 2))
    world.submit("low-2", tasks(1, 2))
    world.submit("urgent", tasks(1, 4), priority=9)
    assert world.stopping() == {"low-1", "low-2"}


def test_nobody_is_preempted_for_room_that_a_halting_job_is_about_to_free():
    world = divided(a=4, b=4)
    world.submit("halting", tasks(1, 4), priority=9)
    world.submit("low", tasks(1, 4))
    world.halt("halting")
    world.submit("urgent", tasks(1, 4), priority=5)
    world.end("halting")
    assert (world.running(), world.stopping()) == ({"low", "urgent"}, set())


def test_only_a_higher_priority_takes_a_place_that_is_being_cleared():
    world = divided(a=4)
    world.submit("low", tasks(1, 4))
    world.submit("middle", tasks(1, 4), priority=5)
    world.submit("equal", tasks(1, 4), priority=5)
    assert (world.reason("middle"), world.reason("equal")) == ("Preempting", "NoRoom")
    world.submit("top", tasks(1, 4), priority=9)
    assert world.finish_halts() == {"low"}
    assert world.running() == {"top"}
    assert [name for name, _ in sorted(world.outlook().items(), key=lambda item: item[1])] == ["middle", "equal", "low"]


def test_no_priority_reaches_into_another_virtual_cluster():
    world = divided({"x": "1 node", "y": "1 node"}, a=4, b=4)
    world.submit("theirs", tasks(1, 4), vc="y")
    world.submit("ours", tasks(1, 4), vc="x", priority=1000)
    assert (world.submit("more", tasks(1, 4), vc="x", priority=1000), world.stopping()) == ([], set())


def test_a_lazy_victim_runs_on_until_its_hardware_is_wanted():
    world = divided({"x": "1 node", "y": "1 node"}, a=4, b=4)
    world.submit("lazy", tasks(1, 4), vc="x", lazy=True)
    assert world.submit("urgent", tasks(1, 4), vc="x", priority=5)
    world.restart()
    assert (world.stopping(), world.borrows("lazy")) == (set(), True)
    world.submit("owner", tasks(1, 4), vc="y")
    assert world.finish_halts() == {"lazy"}
    assert world.running() == {"urgent", "owner"}


def test_an_owner_takes_an_idle_node_before_a_borrowed_one():
    world = divided({"x": "2 nodes", "y": "1 node"}, a=4, b=4, c=4)
    world.submit("borrower", tasks(2, 4), vc="y", priority=-1)
    assert world.submit("first", tasks(1, 4), vc="x", preempt=False)
    assert world.stopping() == set()
    world.submit("second", tasks(1, 4), vc="x", preempt=False)
    assert world.finish_halts() == {"borrower"}
    assert world.reason("borrower") == "NothingIdle"


@pytest.mark.parametrize("order", [("wide", "single"), ("single", "wide")])
def test_one_wide_borrower_goes_rather_than_two(order):
    world = divided(a=4, b=4, c=4)
    for name in order:
        world.submit(name, tasks(2 if name == "wide" else 1, 4), priority=-1)
    world.submit("owner", tasks(2, 4))
    assert world.stopping() == {"wide"}


def test_of_two_equal_places_an_owner_takes_the_one_without_a_borrower():
    for leaver in ("one", "two"):
        world = divided(a=4, b=4)
        world.submit("owner", tasks(2, 3))
        for name in ("one", "two"):
            world.submit(name, tasks(1, 1), priority=-1)
        world.end(leaver)
        assert (bool(world.submit("small", tasks(1, 1))), world.stopping()) == (True, set())


def test_borrowers_keep_away_from_guaranteed_work_and_never_preempt():
    world = divided(a=4, b=4)
    owned = world.submit("owner", tasks(1, 1))
    assert world.submit("first", tasks(1, 1), priority=-1) != owned
    assert (world.submit("second", tasks(1, 4), priority=-1), world.stopping()) == ([], set())


def test_a_running_job_can_change_between_borrowing_and_owning():
    world = divided(a=4)
    world.submit("job", tasks(1, 4), priority=-1)
    world.reprioritise("job", priority=0)
    world.submit("next", tasks(1, 4))
    assert world.stopping() == set()
    world.reprioritise("job", priority=-1)
    assert world.stopping() == {"job"}


def test_a_claim_on_a_node_that_fails_moves_to_another():
    world = divided({"x": "1 node"}, a=4, b=4)
    for name in ("one", "two"):
        world.submit(name, tasks(1, 4), priority=-1)
    world.submit("owner", tasks(1, 4), vc="x")
    (victim,) = world.stopping()
    (failed,) = world.where(victim)
    world.queue.set_node(node(failed, usable=False))
    world.admit_all()
    world.finish_halts()
    assert world.where("owner") == sorted({"a", "b"} - {failed})


def test_a_later_claim_does_not_take_the_room_that_an_earlier_one_waits_in():
    world = divided(a=6)
    for name in ("one", "two"):
        world.submit(name, tasks(1, 2), priority=-1)
    world.submit("earlier", tasks(1, 4))
    (first_victim,) = world.stopping()
    assert world.submit("later", tasks(1, 2)) == []
    world.end(first_victim)
    assert world.running() & {"earlier", "later"} == {"earlier"}


def test_tasks_without_a_gang_claim_again_after_losing_a_claim():
    world = divided(a=4)
    world.submit("borrower", tasks(1, 4), priority=-1)
    world.submit("sweep", sweep(8, 1))
    world.submit("urgent", tasks(1, 1), priority=1)
    world.finish_halts()
    assert (len(world.where("sweep")), world.where("urgent")) == (3, ["a"])


def test_two_claims_for_one_nodes_cpus_do_not_cancel_each_other_for_ever():
    world = divided({"x": "1 node"}, a=4)
    world.submit("gpus", tasks(1, 4, cpus=30), priority=-1)
    world.submit("cpus", tasks(1, 0, cpus=30), priority=-1)
    world.submit("owner", tasks(1, 4, cpus=34), vc="x")
    world.submit("guest", tasks(1, 0, cpus=20))
    world.finish_halts()
    assert world.running() == {"owner", "guest"}


def test_jobs_without_gpus_do_not_starve_a_head_that_waits_for_cpus():
    world = divided(a=4)
    world.submit("first", tasks(1, 0, cpus=20))
    world.submit("head", tasks(1, 4, cpus=48))
    assert world.submit("second", tasks(1, 0, cpus=20)) == []
    world.end("first")
    assert world.running() == {"head"}


def test_a_job_that_waits_for_another_teams_node_holds_up_nobody():
    world = divided({"x": "1 node", "y": "1 node"}, a=4, b=4)
    (theirs,) = world.submit("theirs", tasks(1, 4), vc="y")
    world.set_node(theirs, labels={"disk": "fast"})
    world.submit("choosy", tasks(1, 1, pod_spec={"nodeSelector": {"disk": "fast"}}), vc="x")
    assert world.submit("plain", tasks(1, 1), vc="x")
    world.end("plain")
    world.end("theirs")
    assert world.where("choosy") == [theirs]
