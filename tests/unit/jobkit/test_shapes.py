"""The check at submit, and the ledger of GPU time."""

import random

import pytest

from jobkit.model.job import Job
from jobkit.model.layout import Machine
from jobkit.model.reports import DAY, Account, Ledger
from jobkit.model.shapes import Shapes
from jobkit_ops import cells
from tests.support import role, training_job
from tests.unit.platform.scheduler.placement_world import World, node, tasks

MACHINES = [Machine(name, gpus, "A100", 64, 1 << 39) for name, gpus in {"a": 5, "b": 7, "c": 8, "d": 8}.items()]
LAYOUT = cells.check_short_form({"vision": "a, b, pinned c", "nlp": "3 GPUs"}, MACHINES).layout


def why_never(*roles, **spec):
    return Shapes(LAYOUT, MACHINES).why_never(Job(training_job("job", *roles, **{"virtualCluster": "vision"} | spec)))


@pytest.mark.parametrize(
    ("roles", "spec", "words"),
    [
        ([role(gpus=8)], {}, "1 task(s) of 7 GPU, 64 CPU, 512 GiB (A100). Its pinned cells serve only jobs that name"),
        ([role(replicas=3, gpus=4)], {}, "At most 2 of that size"),
        ([role("a", gpus=6), role("b", gpus=6)], {}, "the most that it has is 1 x 7 + 1 x 5 GPUs"),
        ([role(gpus=1, cpus="25")], {"virtualCluster": "nlp"}, "1 task(s) of 3 GPU, 24 CPU"),
        ([role(cpus="65")], {}, "4 task(s) of 64 CPU"),
        ([role(gpus=1, sku="H100")], {}, "has no SKU 'H100'. It has: A100"),
        ([role(gpus=1, pinnedCell="c")], {"virtualCluster": "nlp"}, "nlp has no pinned cell 'c'"),
        ([role(gpus=1, pinnedCell="c")], {"priority": -1}, "cannot use the pinned cell"),
        ([role(replicas=3, gpus=8)], {"priority": -1}, "can never fit the cluster"),
        ([role(pod={"containers": [{"resources": {"limits": {"amd.com/gpu": 1}}}]})], {}, "AMD GPUs are not supported"),
    ],
)
def test_a_job_that_can_never_fit_is_told_what_would(roles, spec, words):
    assert words in why_never(*roles, **spec)


def test_jobs_that_need_not_fit_all_at_once_are_accepted():
    assert why_never(role(replicas=500, gpus=7, gang=False)) is None
    assert why_never(role(replicas=500, minReplicas=2, gpus=5)) is None
    assert why_never(role("a", gpus=6, group="one"), role("b", gpus=6, group="two")) is None


def test_submit_refuses_exactly_the_gangs_that_an_empty_cluster_would_not_start():
    rng, outcomes = random.Random(0), set()
    world = World(LAYOUT, [node(machine.name, machine.gpus) for machine in MACHINES])
    for _ in range(300):
        vc = rng.choice(LAYOUT.virtual_clusters)
        sizes = {name: (rng.randint(1, 2), rng.randint(1, 6)) for name in "abc"[: rng.randint(1, 3)]}
        refused = why_never(*(role(name, *size) for name, size in sizes.items()), virtualCluster=vc)
        assert bool(world.submit("job", *(tasks(*size, name) for name, size in sizes.items()), vc=vc)) != bool(refused)
        world.end("job")
        outcomes.add(bool(refused))
    assert outcomes == {True, False}


def test_the_ledger_splits_use_by_day_and_keeps_old_totals_by_month():
    ann, ledger = Account("ann", "nlp", False), Ledger(until=40.5 * DAY)
    ledger.rates[ann] = 2
    ledger.advance(42 * DAY)
    assert (ledger.totals(), ledger.totals(since="1970-02-11")) == ({ann: 3 * DAY}, {ann: 2 * DAY})
    ledger.rates.clear()
    ledger.advance(400 * DAY)
    stored = Ledger.from_json(ledger.to_json())
    assert (stored.totals(), list(stored.days)) == ({ann: 3 * DAY}, ["1970-02-01"])


def test_tasks_that_get_their_gpus_share_fit_a_node_with_fewer_cores_than_gpus():
    small = [Machine("a", 4, "A100", 2, 1 << 34)]
    shapes = Shapes(cells.check_short_form({"default": "a"}, small).layout, small)
    assert shapes.why_never(Job(training_job("job", role(replicas=4, gpus=1, cpus="1", share=["cpu"])))) is None
    assert "At most 2" in shapes.why_never(Job(training_job("job", role(replicas=4, gpus=1, cpus="1"))))
