from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from jobkit.model import GPU
from jobkit_scheduler.placement.needs import UNIT, Demand, Node, pod_amounts
from jobkit_scheduler.placement.pool import Pool
from jobkit_scheduler.placement.queue import Queue, Request


def node(name, gpus=4, **details):
    return Node(name, {GPU: gpus * UNIT, "cpu": 64 * UNIT, "pods": 110 * UNIT}, **details)


def demand(tasks, gpus, role="worker", most=None, **details):
    return Demand(role, tasks, most or tasks, {GPU: gpus * UNIT, "cpu": UNIT, "pods": UNIT}, **details)


def cluster(*nodes):
    pool = Pool()
    queue = Queue(pool)
    for each in nodes:
        queue.set_node(each.name, each)
    return pool, queue


def offer(queue, job, *demands, priority=0):
    queue.offer(Request(job, (-priority, "", len(queue.tickets)), [list(demands)]))
    queue.admit()
    return queue.tickets[job]


def test_free_gpus_on_two_nodes_do_not_make_room_for_one_large_task():
    pool, _ = cluster(node("a"), node("b"))
    pool.hold("other", [("a", {GPU: 2 * UNIT}), ("b", {GPU: 2 * UNIT})])
    assert pool.find_room([demand(1, 4)]) is None
    assert pool.find_room([demand(2, 2)]) == {"worker": ["a", "b"]}


def test_a_gang_takes_the_fullest_node_that_holds_all_of_it():
    pool, _ = cluster(node("empty", 8), node("half", 8), node("nearly-full", 8))
    pool.hold("other", [("half", {GPU: 4 * UNIT}), ("nearly-full", {GPU: 7 * UNIT})])
    assert pool.find_room([demand(3, 1)]) == {"worker": ["half"] * 3}


def test_a_role_with_bounds_grows_only_after_every_role_has_its_least():
    pool, _ = cluster(node("a", 8))
    placement = pool.find_room([demand(1, 2, most=8), demand(2, 1, role="other")])
    assert {role: len(nodes) for role, nodes in placement.items()} == {"worker": 3, "other": 2}


def test_taints_selectors_affinity_and_cordons_are_respected():
    taint = {"key": "control", "effect": "NoSchedule"}
    pool, _ = cluster(node("a", taints=[taint]), node("b", usable=False), node("c", labels={"model": "80"}), node("d"))

    def nodes_for(**pod):
        return {name for name in pool.nodes if demand(1, 1, pod_spec=pod).accepts(pool.nodes[name])}

    def requiring(operator, *values):
        terms = [{"matchExpressions": [{"key": "model", "operator": operator, "values": list(values)}]}]
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}

    assert nodes_for() == {"c", "d"}
    assert nodes_for(tolerations=[{"key": "control", "operator": "Exists"}]) == {"a", "c", "d"}
    assert nodes_for(nodeSelector={"model": "80"}) == {"c"}
    assert nodes_for(affinity=requiring("NotIn", "80")) == {"d"}
    assert nodes_for(affinity=requiring("Gt", "40")) == {"c"}
    assert nodes_for(affinity=requiring("Gt", "many")) == set()


def test_a_pod_is_charged_as_kube_scheduler_charges_it():
    def cpus(amount, **more):
        return {"resources": {"limits": {"cpu": amount}}, **more}

    pod = {"initContainers": [cpus("1", restartPolicy="Always"), cpus("4")], "containers": [cpus("500m"), cpus("1")]}
    assert pod_amounts(pod) == {"cpu": 5 * UNIT, "pods": UNIT}


def test_small_jobs_do_not_pass_a_waiting_gang_but_cpu_jobs_do():
    _, queue = cluster(node("a"), node("b"))
    offer(queue, "running", demand(1, 1))
    large = offer(queue, "large", demand(2, 4))
    small = offer(queue, "small", demand(1, 1))
    assert (large.wait.reason, small.wait.reason, small.grant) == ("NoRoom", "BehindOtherJobs", {})
    assert offer(queue, "cpu", demand(1, 0)).grant
    assert offer(queue, "urgent", demand(1, 1), priority=5).grant
    queue.withdraw("running")
    queue.withdraw("urgent")
    assert queue.admit() == {"large", "small"}
    assert large.grant
    assert not small.grant


def test_a_job_that_can_never_fit_blocks_nobody_and_starts_when_a_node_is_added():
    _, queue = cluster(node("a"))
    huge = offer(queue, "huge", demand(1, 8))
    assert huge.wait.reason == "TooLarge"
    assert "8 GPU" in huge.wait.message and "at most 4 GPU" in huge.wait.message
    assert offer(queue, "small", demand(1, 1)).grant
    queue.set_node("big", node("big", 8))
    queue.admit()
    assert huge.grant == {"worker": ["big"]}


@settings(derandomize=True, deadline=None)
@given(
    sizes=st.lists(st.integers(0, 8), min_size=1, max_size=6),
    steps=st.lists(st.tuples(st.integers(0, 9), st.integers(1, 6), st.integers(1, 4)), max_size=40),
)
def test_no_gpu_is_given_twice_no_gang_is_partial_and_a_head_that_fits_starts(sizes, steps):
    _, queue = cluster(*(node(str(place), gpus) for place, gpus in enumerate(sizes)))
    for job, tasks, gpus in steps:
        if str(job) in queue.tickets:
            queue.withdraw(str(job))
            queue.admit()
        else:
            offer(queue, str(job), demand(tasks, gpus))
        used = Counter()
        for ticket in queue.tickets.values():
            ((wanted,),) = ticket.request.groups
            assert len(ticket.grant.get("worker", [])) in (0, wanted.least)
            for name in ticket.grant.get("worker", []):
                used[int(name)] += wanted.amounts[GPU] // UNIT
        assert all(used[place] <= gpus for place, gpus in enumerate(sizes))
        waiting = [t for t in queue.tickets.values() if not t.grant and t.wait.reason != "TooLarge"]
        fitting = [
            sum((gpus - used[place]) * UNIT // wanted.amounts[GPU] for place, gpus in enumerate(sizes)) >= wanted.least
            for ticket in waiting
            for wanted in ticket.request.groups[0]
        ]
        assert not (fitting and all(fitting))
