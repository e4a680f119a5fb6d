"""Where a gang goes."""

from jobkit.model import GPU
from jobkit_platform.scheduler.placement.needs import UNIT, pod_amounts
from tests.unit.platform.scheduler.placement_world import World, divided, hived_layout, node, sweep, tasks


def racks(grants, pins=(), nodes="abcd"):
    """Racks of two nodes, each of two sockets of two GPUs."""
    types = {
        "SOCKET": {"childCellType": "G", "childCellNumber": "2"},
        "NODE": {"childCellType": "SOCKET", "childCellNumber": "2", "isNodeLevel": "true"},
        "RACK": {"childCellType": "NODE", "childCellNumber": "2"},
    }
    listed = [{"cellAddress": name, "pinnedCellId": f"pin-{name}"} for name in nodes]
    physical = [{"cellType": "RACK", "cellChildren": listed[n : n + 2]} for n in range(0, len(nodes), 2)]
    virtual = {
        vc: {
            "virtualCells": [{"cellType": path, "cellNumber": str(number)} for path, number in wanted.items()],
            "pinnedCells": [{"pinnedCellId": pin} for owner, pin in pins if owner == vc],
        }
        for vc, wanted in grants.items()
    }
    config = {"physicalCluster": {"cellTypes": types, "physicalCells": physical}, "virtualClusters": virtual}
    return World(hived_layout(config), map(node, nodes))


def test_free_gpus_on_two_nodes_do_not_make_room_for_one_large_task():
    world = divided(a=4, b=4)
    world.submit("spread", tasks(2, 3))
    assert world.submit("large", tasks(1, 2)) == []
    world.end("large")
    assert world.submit("small", tasks(2, 1)) == ["a", "b"]


def test_a_gang_takes_the_fullest_node_that_holds_all_of_it():
    world = divided(a=8, b=8, c=8)
    nearly_full, half = world.submit("seven", tasks(1, 7)), world.submit("four", tasks(1, 4))
    assert world.submit("gang", tasks(3, 1)) == half * 3
    assert world.submit("one", tasks(1, 1))[0] in nearly_full + half


def test_a_role_with_bounds_grows_only_after_every_role_has_its_least():
    world = divided(a=8)
    world.submit("job", tasks(1, 2, most=8), tasks(2, 1, role="other"))
    assert sorted(task.demand.role for task in world.jobs["job"].tasks) == ["other"] * 2 + ["worker"] * 3


def test_unequal_tasks_fill_unequal_nodes_where_largest_first_would_not():
    world = divided({"vision": "2 nodes"}, five=5, seven=7)
    gang = tasks(1, 4, "a"), tasks(2, 3, "b"), tasks(1, 2, "c")
    assert world.submit("job", *gang, vc="vision") == ["five", "five", "seven", "seven"]


def test_a_divided_node_runs_a_task_of_each_share_and_no_larger():
    world = divided({"x": "3 GPUs", "y": "5 GPUs"}, a=8)
    world.submit("four", tasks(1, 4), vc="x")
    assert world.reason("four") == "TooLarge"
    assert world.submit("three", tasks(1, 3), vc="x") == world.submit("five", tasks(1, 5), vc="y") == ["a"]


def test_part_of_a_node_comes_with_its_part_of_the_cpus():
    world = divided({"x": "2 GPUs", "y": "6 GPUs"}, a=8)
    assert world.submit("greedy", tasks(1, 1, cpus=17), vc="x") == []
    assert world.submit("fair", tasks(2, 1, cpus=8), vc="x") == ["a", "a"]
    assert world.submit("neighbour", tasks(1, 6, cpus=48), vc="y") == ["a"]


def test_small_cells_never_break_up_a_rack_or_node_that_another_team_owns():
    world = racks({"small": {"RACK.NODE.SOCKET.G": 4}, "node": {"RACK.NODE": 1}, "rack": {"RACK": 1}})
    for number in range(4):
        world.submit(f"gpu-{number}", tasks(1, 1), vc="small")
    assert len({world.where(f"gpu-{number}")[0] for number in range(4)}) == 1
    assert world.submit("node", tasks(1, 4), vc="node")
    assert world.submit("rack", tasks(2, 4), vc="rack") in (["a", "b"], ["c", "d"])


def test_a_gang_prefers_its_teams_rack_and_a_small_job_leaves_that_whole():
    world = racks({"team": {"RACK": 1, "RACK.NODE": 2}})
    world.submit("small", tasks(1, 1), vc="team")
    assert world.submit("gang", tasks(2, 4), vc="team") in (["a", "b"], ["c", "d"])


def test_a_pin_serves_only_jobs_that_name_it_and_borrowers():
    world = racks({"team": {"RACK.NODE": 3}}, pins=[("team", "pin-c")])
    assert world.submit("plain", tasks(3, 4), vc="team") == ["a", "b", "d"]
    assert world.submit("more", tasks(1, 1), vc="team") == []
    assert world.submit("borrower", tasks(1, 4), vc="team", priority=-1) == ["c"]
    world.submit("pinned", tasks(1, 4, pin="pin-c"), tasks(1, 0, "ps", pin="pin-c"), vc="team")
    assert world.finish_halts() == {"borrower"}
    assert world.where("pinned") == ["c", "c"]


def test_binding_steers_around_a_bad_node_but_takes_nothing_that_is_owed_to_others():
    world = racks({"small": {"RACK.NODE": 1}, "rack": {"RACK": 1}})
    (first,) = world.submit("first", tasks(1, 4), vc="small")
    world.end("first")
    world.set_node(first, usable=False)
    (second,) = world.submit("second", tasks(1, 4), vc="small")
    assert second != first
    world.end("second")
    world.set_node(first, usable=True)
    assert world.submit("rack", tasks(2, 4), vc="rack")
    for name in set("abcd") - set(world.where("rack")):
        world.set_node(name, usable=False)
    assert world.submit("third", tasks(1, 4), vc="small") == []
    world.end("rack")
    assert world.where("third")


def test_a_gang_stays_on_one_model_unless_none_could_hold_it():
    world = divided(a=(4, "K80"), b=(4, "V100"), c=(4, "V100"))
    assert world.submit("pair", tasks(2, 4)) == ["b", "c"]
    assert world.submit("next", tasks(2, 4)) == []
    world.end("next")
    world.end("pair")
    assert world.submit("all", tasks(3, 4)) == ["a", "b", "c"]


def test_cpu_and_gpu_cells_on_one_node_are_counted_apart():
    skus = {"G": {"gpu": "1", "cpu": "4"}, "C": {"cpu": "2", "memory": "1Gi"}}
    types = {f"{sku}-NODE": {"childCellType": sku, "childCellNumber": "4", "isNodeLevel": "true"} for sku in skus}
    physical = [{"cellType": name, "cellAddress": "a"} for name in types]
    virtual = {sku: {"virtualCells": [{"cellType": f"{sku}-NODE", "cellNumber": "1"}]} for sku in skus}
    cluster = {"skuTypes": skus, "cellTypes": types, "physicalCells": physical}
    world = World(hived_layout({"physicalCluster": cluster, "virtualClusters": virtual}), [node("a", cpus=24)])
    assert world.submit("five-cpus", tasks(1, 0, cpus=5), vc="C") == ["a"]
    assert world.submit("three-more", tasks(1, 0, cpus=3), vc="C") == []
    assert world.submit("gpus", tasks(4, 1, cpus=4), vc="G") == ["a"] * 4


def test_a_job_without_cells_prefers_nodes_without_any_and_gives_way_to_their_owner():
    world = divided({"team": "1 node"}, gpu=4, plain=0)
    assert world.submit("first", tasks(1, 0, cpus=64)) == ["plain"]
    assert world.submit("second", tasks(1, 0, cpus=64)) == ["gpu"]
    world.submit("owner", tasks(1, 4, cpus=8), vc="team")
    assert world.finish_halts() == {"second"}
    assert world.running() == {"first", "owner"}


def test_other_peoples_pods_take_room_and_are_avoided():
    world = divided({"team": "1 node"}, a=4, b=4)
    world.set_foreign("theirs", "a", 1)
    assert world.submit("job", tasks(1, 1), vc="team") == ["b"]
    assert world.submit("whole", tasks(1, 4)) == []
    world.set_foreign("theirs", "a", 0)
    assert world.where("whole") == ["a"]


def test_taints_selectors_affinity_and_cordons_are_respected():
    taint = {"key": "control", "effect": "NoSchedule"}
    nodes = [node("a", taints=[taint]), node("b", usable=False), node("c", labels={"model": "80"}), node("d")]

    def nodes_for(**pod):
        return {each.name for each in nodes if tasks(1, 1, pod_spec=pod).accepts(each)}

    def requiring(operator, *values):
        terms = [{"matchExpressions": [{"key": "model", "operator": operator, "values": list(values)}]}]
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}

    assert nodes_for() == {"c", "d"}
    assert nodes_for(tolerations=[{"key": "control", "operator": "Exists"}]) == {"a", "c", "d"}
    assert nodes_for(nodeSelector={"model": "80"}) == {"c"}
    assert nodes_for(affinity=requiring("NotIn", "80")) == {"d"}
    assert nodes_for(affinity=requiring("Gt", "40")) == {"c"}
    assert nodes_for(affinity=requiring("Gt", "many")) == set()
    world = World(divided(a=4, b=4, c=4, d=4).layout, nodes)
    assert world.submit("choosy", tasks(1, 1, pod_spec={"affinity": requiring("NotIn", "80")})) == ["d"]


def test_a_pod_is_charged_as_kube_scheduler_charges_it():
    def cpus(amount, **more):
        return {"resources": {"limits": {"cpu": amount, GPU: "0"}}, **more}

    pod = {"initContainers": [cpus("1", restartPolicy="Always"), cpus("4")], "containers": [cpus("500m"), cpus("1")]}
    assert pod_amounts(pod) == {"cpu": 5 * UNIT, "pods": UNIT}


def test_a_new_layout_kills_nothing_and_jobs_that_lose_their_cells_borrow_until_they_get_some():
    world = divided({"x": "2 nodes"}, a=4, b=4)
    world.submit("older", tasks(1, 4), vc="x")
    world.now += 1
    world.submit("newer", tasks(1, 4), vc="x")
    world.configure(divided({"x": "1 node", "y": "1 node"}, a=4, b=4).layout)
    assert (world.stopping(), world.borrows("older"), world.borrows("newer")) == (set(), False, True)
    world.end("older")
    assert not world.borrows("newer")
    world.configure(divided({"y": "2 nodes"}, a=4, b=4).layout)
    assert world.borrows("newer")
    world.submit("owner", tasks(2, 4), vc="y")
    assert world.finish_halts() == {"newer"}
    assert world.reason("newer") == "UnknownVirtualCluster"


def test_a_group_grows_only_after_the_jobs_other_groups_have_their_least():
    world = divided(a=4)
    world.submit("job", [tasks(1, 1, most=4)], [tasks(1, 1, "evaluator")])
    assert sorted(task.demand.role for task in world.jobs["job"].tasks) == ["evaluator"] + ["worker"] * 3


def test_roles_that_fit_only_when_dealt_out_evenly_are():
    for gang in [(tasks(4, 1, cpus=12), tasks(2, 0, "ps", cpus=36)), (tasks(2, 2, cpus=4), tasks(2, 1, "b", cpus=40))]:
        placed = divided(a=4, b=4).submit("job", *gang)
        assert placed.count("a") == placed.count("b") > 0


def test_a_helper_outside_the_gang_runs_in_its_jobs_own_cells():
    world = divided({"x": "1 node", "y": "1 node"}, a=4, b=4)
    assert len(set(world.submit("job", [tasks(1, 4, cpus=40)], sweep(1, 0, role="board", cpus=4), vc="x"))) == 1


def test_no_team_can_use_up_a_shared_nodes_pods():
    world = divided({"x": "3 GPUs", "y": "5 GPUs"}, a=8)
    world.submit("swarm", tasks(1, 1), tasks(109, 0, "idle", cpus=0), vc="x")
    world.submit("owner", tasks(5, 1), vc="y")
    world.finish_halts()
    assert world.running() == {"owner"}


def test_a_rule_that_cannot_be_read_matches_no_node_and_harms_no_other_job():
    world = divided(a=4)
    world.set_node("a", labels={"count": "4"})
    terms = [{"matchExpressions": [{"key": "count", "operator": "Gt", "values": ["9" * 5000]}]}]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    world.submit("odd", tasks(1, 3), tasks(1, 1, "b", pod_spec={"affinity": affinity}))
    assert (world.reason("odd"), world.submit("plain", tasks(1, 4))) == ("TooLarge", ["a"])
