"""Random configs and histories. The rules are checked from the layout and the jobs' records alone."""

import math
import random
from collections import Counter, defaultdict
from functools import cache
from itertools import product
from types import SimpleNamespace

import pytest

from benchmarks.sharing import trace
from benchmarks.sharing.policies import Quota, VirtualClusters
from benchmarks.sharing.replay import replay
from jobkit.model import GPU
from jobkit.model.packing import pack
from jobkit_ops.cells.report import InvalidConfig
from jobkit_platform.scheduler.placement.needs import UNIT
from tests.unit.platform.scheduler.placement_world import World, divided, hived_layout, node, sweep, tasks

SEEDS = [seed if seed < 40 else pytest.param(seed, marks=pytest.mark.slow) for seed in range(300)]
TEAMS = ("x", "y", "z")


def random_hardware(rng):
    types, physical, paths, pins, nodes = {}, [], [], [], {}
    for chain in range(rng.randint(1, 3)):
        above, below = rng.choice([[], [2], [3], [2, 2]]), rng.choice([[4], [2, 2], [2, 2, 2], [2, 3], [5]])
        names = [f"T{chain}-{depth}" for depth in range(len(above + below))] + [rng.choice(["K80", "V100"])]
        for depth, fan in enumerate(above + below):
            level = {"childCellType": names[depth + 1], "childCellNumber": str(fan)}
            types[names[depth]] = level | {"isNodeLevel": str(depth == len(above))}
        physical += [
            {"cellType": names[0], **random_tree(rng, above, below, nodes, pins)} for _ in range(rng.randint(1, 3))
        ]
        paths += [".".join(names[: depth + 1]) for depth in range(len(names))]
    return {"cellTypes": types, "physicalCells": physical}, paths, pins, nodes


def random_tree(rng, above, below, nodes, pins, on_node=False):
    cell = {}
    if not above and not on_node:
        cell["cellAddress"] = f"n{len(nodes)}"
        nodes[cell["cellAddress"]] = math.prod(below)
    if rng.random() < 0.05:
        pins.append(cell.setdefault("pinnedCellId", f"pin-{len(pins)}"))
    if above or below:
        rest = (above[1:], below) if above else ([], below[1:])
        cell["cellChildren"] = [random_tree(rng, *rest, nodes, pins, not above) for _ in range((above + below)[0])]
    return cell


def random_layout(rng, cluster, paths, pins):
    """Grants are added for as long as the checker accepts them, so most layouts are tight."""
    virtual = {vc: {"virtualCells": [], "pinnedCells": []} for vc in TEAMS}
    config = {"physicalCluster": cluster, "virtualClusters": virtual}
    wishes = [("pinnedCells", {"pinnedCellId": pin}) for pin in pins[:3]]
    wishes += [("virtualCells", {"cellType": rng.choice(paths), "cellNumber": rng.choice("1124")}) for _ in range(14)]
    layout = hived_layout(config)
    for key, wish in wishes:
        items = virtual[rng.choice(TEAMS)][key]
        items.append(wish)
        try:
            layout = hived_layout(config)
        except InvalidConfig:
            items.pop()
    return layout


def random_gang(rng, layout, vc):
    pins = [pin for pin, owner in layout.pins.items() if owner == vc]
    where = {"pin": rng.choice(pins)} if pins and rng.random() < 0.2 else {"sku": rng.choice(list(layout.skus))}
    roles = "ab"[: rng.choice([1, 1, 2])]
    return [tasks(rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 2, 3, 4, 8]), role, cpus=0, **where) for role in roles]


def used_cells(world):
    """Address -> its owner, its SKU and pin, and the GPUs in use on each of its nodes."""
    found = {}
    for name, job in world.jobs.items():
        for task in job.tasks if job.tasks and not world.borrows(name) else ():
            owner = (job.request.terms.vc, world.layout.chains[survey(world).nodes[task.node][0]].sku, task.demand.pin)
            assert found.setdefault(task.address, (owner, Counter()))[0] == owner, "a cell has two owners"
            found[task.address][1][task.node] += task.demand.gpus
    return found


def leaves_at(world, address):
    """The very leaves that an address names, as (node, index). Each node is in one chain here."""
    start, size = address.split("+")
    name, index = start.split("/")
    chain, leaves, first = survey(world).nodes[name]
    return chain, leaves[first + int(index) :][: int(size)]


def survey(world):
    if getattr(world, "surveyed", None) is not world.layout:
        world.surveyed, world.survey = world.layout, SimpleNamespace(nodes={}, pins=world.layout.pinned_cells())
        for name, chain in world.layout.chains.items():
            leaves = [(part.node, n) for top in chain.cells for part in top.parts() for n in range(part.leaves)]
            world.survey.nodes |= {leaf[0]: (name, leaves, n) for n, leaf in enumerate(leaves) if not leaf[1]}
    return world.survey


def free_bins(world):
    """(VC, SKU, pin) -> for each piece of a node that it has left: its free GPUs, and its node if it has one yet."""
    layout, bins, unbound, taken = world.layout, defaultdict(list), defaultdict(list), set()
    for grant in layout.grants:
        cell = layout.chains[grant.chain].at(grant.depth)[0]
        unbound[grant.vc, grant.chain, cell.leaves] += [[part.leaves for part in cell.parts()]] * grant.count
    idle_pins = dict(survey(world).pins)
    for address, ((vc, sku, pin), used) in used_cells(world).items():
        chain, leaves = leaves_at(world, address)
        assert taken.isdisjoint(leaves), "two cells overlap"
        taken.update(leaves)
        sizes = Counter(name for name, _ in leaves)
        assert not used - sizes, "a cell holds more than it has"
        if pin:
            assert layout.pins[pin] == vc
            assert sizes == {part.node: part.leaves for part in idle_pins.pop(pin)[1].parts()}
        else:
            assert unbound[vc, chain, len(leaves)], "a team has more cells than it was granted"
            unbound[vc, chain, len(leaves)].pop()
        bins[vc, sku, pin] += [(size - used[name], name) for name, size in sizes.items()]
    for (vc, chain, _), grants in unbound.items():
        bins[vc, layout.chains[chain].sku, ""] += [(size, None) for sizes in grants for size in sizes]
    for pin, (sku, cell) in idle_pins.items():
        bins[layout.pins[pin], sku, pin] += [(part.leaves, part.node) for part in cell.parts()]
    return bins


@cache
def fit_somehow(sizes, bins):
    rests = (tuple(sorted([*bins[:n], room - sizes[0], *bins[n + 1 :]])) for n, room in enumerate(bins) if sizes)
    return not sizes or any(fit_somehow(sizes[1:], rest) for rest in set(rests) if rest[0] >= 0)


def check(world):
    on_node = Counter()
    for job in world.jobs.values():
        placed = Counter(task.demand.role for task in job.tasks)
        assert not placed or placed == {demand.role: demand.least for demand in job.request.groups[0]}
        for task in job.tasks:
            on_node[task.node] += task.demand.gpus * UNIT
    foreign = Counter({where: amounts[GPU] for where, amounts in world.foreign.values() if where})
    assert all(gpus + foreign[name] <= world.nodes[name].capacity[GPU] for name, gpus in on_node.items())
    bins = free_bins(world)
    if not any(ticket.wait.reason == "Preempting" for ticket in world.queue.tickets.values()):
        check_that_heads_cannot_start(world, bins, {n for n in world.nodes if foreign[n] or not world.nodes[n].usable})


def check_that_heads_cannot_start(world, bins, unhealthy):
    for name, ticket in world.queue.tickets.items():
        terms, (gang,) = ticket.request.terms, ticket.request.groups
        if ticket.wait.reason in ("NoRoom", "TooLarge") and terms.priority >= 0:
            own = [key for key in bins if (key[0], key[2]) == (terms.vc, gang[0].pin) and gang[0].sku in ("", key[1])]
            sure = [n for key in own for n, where in bins[key] if (where not in unhealthy if where else not unhealthy)]
            sizes = tuple(sorted((d.gpus for d in gang for _ in range(d.least)), reverse=True))
            assert not fit_somehow(sizes, tuple(sorted(sure))), f"{name} fits its team's free cells, yet waits"


def random_step(rng, world, number, layouts):
    kind, running = rng.random(), sorted(world.running())
    before = {name: world.where(name) for name in running}
    guaranteed = {name: world.jobs[name].request.terms for name in running if not world.borrows(name)}
    world.now += rng.randint(1, 100)
    if kind < 0.5:
        vc, priority = rng.choice(TEAMS), rng.choice([-1, -1, 0, 0, 0, 1, 2])
        terms = {"priority": priority, "lazy": rng.random() < 0.3, "preempt": rng.random() < 0.8}
        limit = rng.choice([math.inf, 200, 5000])
        world.submit(
            f"job-{number}", *random_gang(rng, world.layout, vc), vc=vc, user=rng.choice("uv"), seconds=limit, **terms
        )
    elif kind < 0.68 and world.jobs:
        world.end(rng.choice(sorted(world.jobs)))
    elif kind < 0.78:
        world.finish_halts()
    elif kind < 0.81 and running:
        world.halt(rng.choice(running))
    elif kind < 0.84 and world.jobs:
        name = rng.choice(sorted(world.jobs))
        guaranteed.pop(name, None)
        world.reprioritise(name, priority=rng.randint(-1, 2))
    elif kind < 0.89:
        broken = [name for name, each in world.nodes.items() if not each.usable]
        name = rng.choice(broken or list(world.nodes))
        world.set_node(name, usable=bool(broken))
        for lost in [job for job in running if name in world.where(job) and not broken and rng.random() < 0.5]:
            world.halt(lost)
    elif kind < 0.91:
        idle = sorted(world.nodes.keys() - {name for nodes in before.values() for name in nodes})
        world.set_foreign("pod", rng.choice(idle) if idle else None, rng.choice([0, 0, 1]))
    elif kind < 0.94:
        world.outlook()
    elif kind < 0.98:
        world.restart()
    else:
        guaranteed.clear()
        world.configure(layouts[world.layout is layouts[0]])
    assert all(world.where(name) == nodes for name, nodes in before.items() if name in world.running() and kind > 0.78)
    for name, terms in guaranteed.items():
        if name in world.running() and not world.jobs[name].stopping and world.borrows(name):
            rivals = (job.request.terms for job in world.jobs.values())
            assert terms.lazy and any(r.vc == terms.vc and r.priority > terms.priority for r in rivals), "cells lost"


@pytest.mark.parametrize("seed", SEEDS)
def test_no_cell_is_given_twice_no_gang_is_partial_and_whatever_fits_is_placed(seed):
    rng = random.Random(seed)
    cluster, paths, pins, nodes = random_hardware(rng)
    layouts = [random_layout(rng, cluster, paths, pins) for _ in range(2)]
    world = World(layouts[0], [node(name, gpus) for name, gpus in nodes.items()])
    for number in range(120):
        random_step(rng, world, number, layouts)
        check(world)

    # Once the hardware is sound, every team can have all its free cells at the same time, in their full shape.
    while waiting := sorted(world.jobs.keys() - world.running() | world.stopping()):
        world.end(waiting[0])
    world.set_foreign("pod", None, 0)
    for name in nodes:
        world.set_node(name, usable=True)
    probes = set()
    for (vc, sku, pin), bins in free_bins(world).items():
        sizes = Counter(size for size, _ in bins if size)
        if gang := [tasks(n, size, f"size-{size}", cpus=0, sku=sku, pin=pin) for size, n in sizes.items()]:
            probes.add(name := f"probe-{vc}-{sku}-{pin}")
            world.submit(name, *gang, vc=vc, priority=9, preempt=False, admit=False)
    world.admit_all()
    world.finish_halts()
    check(world)
    assert probes <= world.running()

    for name in sorted(world.jobs):
        world.end(name)
    assert not world.queue.holdings.by_job
    assert all(host.free == host.node.capacity for host in world.queue.allocator.pool.hosts.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_groups_sweeps_and_jobs_short_of_cpus_never_overfill_a_node_or_miss_a_chance_and_all_get_their_turn(seed):
    rng = random.Random(seed)
    world = divided(rng.choice([None, {"x": "1 node", "y": "1 node"}, {"x": "6 GPUs", "y": "3 GPUs"}]), a=4, b=4, c=4)

    def group(role):
        number, gpus, cpus = rng.randint(1, 3), rng.choice([0, 1, 1, 2, 4]), rng.choice([1, 1, 8, 16, 30])
        if rng.random() < 0.4:
            return sweep(number, gpus, role=role, cpus=cpus)
        return [tasks(number, gpus, role, number + rng.choice([0, 0, 2]), cpus)]

    for number in range(40):
        kind = rng.random()
        if kind < 0.55:
            terms = {"priority": rng.choice([-1, -1, 0, 0, 1, 2]), "lazy": rng.random() < 0.2}
            groups, vc = map(group, "ab"[: rng.choice([1, 1, 2])]), rng.choice(world.layout.virtual_clusters)
            world.submit(f"job-{number}", *groups, vc=vc, seconds=rng.choice([math.inf, 100, 1000]), **terms)
        elif kind < 0.75 and world.jobs:
            world.end(rng.choice(sorted(world.jobs)))
        else:
            rng.choice([world.finish_halts, world.finish_halts, world.outlook, world.restart])()
        before = {name: world.where(name) for name in world.jobs}
        for name, each in world.nodes.items():
            here = [task.demand for job in world.jobs.values() for task in job.tasks if task.node == name]
            assert all(sum(d.amounts.get(what, 0) for d in here) <= have for what, have in each.capacity.items())
        world.set_node("a", labels={"look": f"again-{number}"})
        assert {name: world.where(name) for name in world.jobs} == before
    while running := sorted(world.running()):
        world.end(running[0])
    assert {world.reason(name) for name in world.jobs} <= {"TooLarge"}


@pytest.mark.parametrize("seed", range(30))
def test_a_team_gets_any_healthy_node_that_nobody_owns_just_now(seed):
    rng = random.Random(seed)
    world = divided({"x": "3 nodes", "y": "3 nodes"}, **{f"n{number}": 4 for number in range(6)})
    for number in range(60):
        if rng.random() < 0.3:
            world.set_node(rng.choice(list(world.nodes)), usable=rng.random() < 0.5)
        elif rng.random() < 0.5 and world.jobs:
            world.end(rng.choice(sorted(world.jobs)))
        else:
            world.submit(f"job-{number}", tasks(1, 4), vc=rng.choice("xy"))
        busy = {world.where(name)[0]: world.jobs[name].request.terms.vc for name in world.running()}
        entitled = {t.request.terms.vc for t in world.queue.tickets.values()} - {
            vc for vc, count in Counter(busy.values()).items() if count == 3
        }
        assert not (entitled and any(each.usable and name not in busy for name, each in world.nodes.items()))


def test_packing_agrees_with_trying_everything():
    rng = random.Random(0)
    for _ in range(300):
        sizes = sorted((rng.randint(1, 6) for _ in range(rng.randint(1, 5))), reverse=True)
        bins = [rng.randint(1, 8) for _ in range(rng.randint(1, 3))]
        loads = (
            Counter(n for n, size in zip(way, sizes, strict=True) for _ in range(size))
            for way in product(range(len(bins)), repeat=len(sizes))
        )
        plan = pack(sizes, Counter(bins))
        assert (plan is not None) == any(all(load[n] <= room for n, room in enumerate(bins)) for load in loads)
        for size, room in zip(sizes, plan, strict=True) if plan else ():
            assert room >= size
            bins[bins.index(room)] -= size


def test_no_guaranteed_job_waits_longer_than_in_a_private_cluster_though_under_a_quota_some_do():
    jobs = [job for job in trace.generate(seed=1, days=3) if not job.borrows]
    nodes = {team: count for team, (count, _) in trace.TEAMS.items()}
    private = {}
    for team, count in nodes.items():
        private |= replay(VirtualClusters({team: count}), [job for job in jobs if job.team == team], 0, 0).waits
    assert any(private.values())
    assert replay(VirtualClusters(nodes), jobs, 0, 0).waits == private
    assert any(wait > private[job] for job, wait in replay(Quota(nodes, packs=False), jobs, 0, 0).waits.items())
