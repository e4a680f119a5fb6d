"""The scheduler acts on agents' reports. The test writes those, as it plays the kubelets."""

import json
import time
from contextlib import suppress

import pytest
import urllib3

from jobkit.api import Api
from jobkit.client.sharing import machines_in
from jobkit.errors import Forbidden, InvalidJob, NotFound
from jobkit.model.health import REPORT_KEY, REPORTS, TAINT, Card, Fault, NodeHealth, NodeReport, Response, TaskReport
from jobkit.model.reports import CONFIG_MAPS
from jobkit.model.submission import Submission
from jobkit_ops import cells
from jobkit_ops.cluster.doctor import hardware
from tests.api.control_plane import ControlPlane, free_ports, node_of, path_of
from tests.support import eventually, role, training_job

(METRICS_PORT,) = free_ports(1)
GANG, HOUR = role(replicas=2, gpus=2), 3600


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    plane = ControlPlane(tmp_path_factory.mktemp("health"), idleJobsYieldIn=["default"])
    plane.scheduler_variables = {
        "JOBKIT_NODE_METRICS_ADDRESS": f"127.0.0.1:{METRICS_PORT}",
        "JOBKIT_METRICS_TOKEN": "t",
    }
    try:
        plane.start()
        yield plane
    finally:
        plane.stop()


class Agents:
    def __init__(self, plane):
        self._plane, self.faults, self.withdrawn = plane, {"a": [], "b": []}, set()

    def node(self, name):
        return self._plane.api.call("GET", f"/api/v1/nodes/{name}")

    def health(self, name):
        return NodeHealth.of(self.node(name))

    def report(self, only=None, **fields):
        """Each node's pods have its cards in the order of their names. `only` is the one task that has the fields."""
        for node, faults in self.faults.items():
            cards = [
                Card(f"{node}{it}", it, use_percent=80, is_offered=f"{node}{it}" not in self.withdrawn)
                for it in range(4)
            ]
            free, tasks = [card.uuid for card in cards], []
            for pod in (pod for pod in self._plane.pods() if pod["spec"].get("nodeName") == node):
                count = int(pod["spec"]["containers"][0]["resources"].get("limits", {}).get("nvidia.com/gpu", 0))
                names = [pod["metadata"][key] for key in ("uid", "namespace", "name")]
                own = fields if only in (None, pod["spec"]["hostname"]) else {}
                tasks.append(TaskReport(*names, "main", free[:count], **own))
                free = free[count:]
            text = json.dumps(NodeReport(time.time(), cards, tasks, faults).to_json())
            resource = {"metadata": {"name": node}, "data": {REPORT_KEY: text}}
            try:
                self._plane.api.call("PUT", f"{REPORTS}/{node}", resource)
            except NotFound:
                self._plane.api.call("POST", REPORTS, resource)

    def fail(self, card, response, withdrawn=False):
        self.faults[card[0]].append(Fault(card, response, f"{card} broke.", "Mend it.", time.time(), card))
        if withdrawn:
            self.withdrawn.add(card)
            room = {"status": {"allocatable": {"nvidia.com/gpu": "3"}}}
            self._plane.api.call("PATCH", f"/api/v1/nodes/{card[0]}/status", room)
        self.report()
        return eventually(lambda: (health := self.health(card[0])).faults and health)

    def mend(self):
        self._plane.api.call("DELETE", REPORTS)
        for name in self.faults:

            def is_mended(name=name):
                self._plane.api.call("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"annotations": None}})
                return self.health(name) == NodeHealth() and not self.node(name)["spec"].get("taints")

            self._plane.set_node(name, "True")
            eventually(is_mended, pause=0.2)


@pytest.fixture
def agents(plane):
    yield (agents := Agents(plane))
    agents.mend()


@pytest.fixture
def running(plane, submit, reaches):
    def running(name, shape=GANG, **spec):
        submit(name, shape, **spec)
        plane.start_pods(name, shape["replicas"])
        return reaches(name, "Running")

    return running


def halts(plane, name):
    eventually(lambda: all("deletionTimestamp" in pod["metadata"] for pod in plane.pods(name)), "its halt")
    ended = {pod["metadata"]["uid"] for pod in plane.pods(name)}
    plane.end_pods(name, 143, stopped=True)
    eventually(lambda: not ended & {pod["metadata"]["uid"] for pod in plane.pods(name)}, "its pods to go")


def test_a_hung_job_whose_work_is_saved_restarts_three_times_for_nothing(
    plane, client, agents, running, reaches, jobkit
):
    running("train", maxRetries=5)
    for attempt in range(1, 5):
        eventually(
            lambda attempt=attempt: (it := client.get("train").status).attempt == attempt and it.phase == "Running"
        )
        agents.report(is_hung=True, is_saved=True)
        halts(plane, "train")
        if attempt < 4:
            eventually(lambda attempt=attempt: client.get("train").status.attempt > attempt)
            plane.start_pods("train", 2)
    status = reaches("train", "Failed").status
    assert (status.reason, status.retries, [it.reason for it in status.attempts]) == ("Hung", 0, ["Hung"] * 4)
    assert "jobkit resume train" in jobkit("status", "train").stdout


@pytest.mark.parametrize(("spec", "saved"), [({}, False), ({"restartHung": False}, True)])
def test_a_hung_job_is_otherwise_only_marked_and_only_if_all_its_tasks_hang(
    plane, client, agents, running, reaches, jobkit, spec, saved
):
    running("train", **spec)
    for _ in range(2):
        agents.report(is_hung=True, is_saved=saved)
        assert "left running" in reaches("train", "Hung").status.message
        assert "Hung" in jobkit("ls").stdout
        agents.report(only="worker-0", is_hung=True, is_saved=True)
        eventually(lambda: client.get("train").status.reason == "Running")
    assert [mark.reason for mark in client.get("train").status.attempts[-1].marks] == ["Hung"]
    assert not any("deletionTimestamp" in pod["metadata"] for pod in plane.pods())


def test_a_job_can_ask_to_be_restarted_from_its_own_checkpoints(plane, agents, running, reaches):
    running("train", restartHung=True, hangAfterSeconds=77)
    (settings,) = {
        it["value"]
        for pod in plane.pods()[:1]
        for it in pod["spec"]["containers"][0]["env"]
        if it["name"] == "JOBKIT_SUPERVISOR"
    }
    assert json.loads(settings)["hangSeconds"] == 77
    agents.report(is_hung=True)
    assert reaches("train", "Halting").status.reason == "Hung"


def test_an_idle_job_yields_only_while_it_is_idle_and_another_needs_its_gpus(
    plane, client, guest, agents, running, reaches, submit
):
    running("idle", role(gpus=4))
    agents.report(idle_seconds=HOUR)
    assert "halts if another job needs them" in reaches("idle", "IdleGpus").status.message
    running("beside", role(gpus=4))
    agents.report()
    eventually(lambda: not (it := client.get("idle").status).yields and not it.allocation.borrowing)
    guest.submit(Submission(training_job("waiting", role(gpus=4))))
    reaches("waiting", "NoRoom", guest)
    assert not any("deletionTimestamp" in pod["metadata"] for pod in plane.pods())

    agents.report(idle_seconds=HOUR)
    leaving = eventually(lambda: [it for it in plane.pods() if "deletionTimestamp" in it["metadata"]])
    (name,) = {pod["metadata"]["labels"]["jobkit.dev/job"] for pod in leaving}
    halts(plane, name)
    plane.start_pods("waiting", 1)
    halted = reaches(name, "Halted")
    assert halted.is_at_rest
    assert "its GPUs were idle, and a job of guest needed them" in halted.status.message
    assert client.get(({"idle", "beside"} - {name}).pop()).phase == "Running"
    client.resume(name)
    eventually(lambda: client.get(name).phase != "Halted")


def test_a_card_fails_and_its_gang_moves_while_the_nodes_other_cards_stay_in_use(
    plane, client, agents, running, reaches
):
    node = running("first", role(gpus=1)).status.tasks[0].node
    assert running("second", role(gpus=1)).status.tasks[0].node == node
    health = agents.fail(f"{node}0", Response.CARD, withdrawn=True)
    assert not health.closed_at
    halts(plane, "first")
    plane.start_pods("first", 1)
    status = eventually(lambda: (it := client.get("first").status).phase == "Running" and it)
    assert (status.attempt, status.retries, status.attempts[0].reason) == (2, 0, "GpuFault")
    assert f"{node}0 broke" in status.attempts[0].message
    assert client.get("second").status.attempt == 1
    client.submit(Submission(training_job("whole", role(replicas=2, gpus=4))))
    reaches("whole", "TooLarge")
    # The device plugin starts again and offers the card, while the agent is silent.
    plane.set_node(node, "True")
    eventually(lambda: agents.health(node).closed_at)


def test_of_tasks_that_are_no_gang_only_the_one_on_the_sick_card_moves(plane, client, agents, running):
    running("servers", role(replicas=2, gpus=4, gang=False))
    agents.fail("a0", Response.CARD)
    (leaving,) = eventually(lambda: [it for it in plane.pods() if "deletionTimestamp" in it["metadata"]])
    plane.report(leaving, "Failed", {"terminated": {"exitCode": 143, "message": '{"ran": true, "stopped": true}'}})
    eventually(lambda: any(task.restarts for task in client.get("servers").status.tasks))
    status = client.get("servers").status
    assert (status.attempt, [task.node for task in status.tasks if task.state == "Running"]) == (1, ["b"])


def test_an_idle_job_does_not_yield_to_one_that_needs_no_gpu(plane, agents, running, reaches, submit):
    running("idle", role(replicas=2, gpus=4, cpus="10"))
    agents.report(idle_seconds=HOUR)
    assert reaches("idle", "IdleGpus").status.yields
    submit("cpu", role(cpus="10"))
    reaches("cpu", "NoRoom")
    assert not any("deletionTimestamp" in pod["metadata"] for pod in plane.pods())


def test_a_crash_costs_no_retry_whether_the_task_or_the_report_tells_of_the_fault(plane, client, agents, running):
    node = running("train").status.tasks[0].node
    first, _ = plane.pods("train")
    plane.report(first, "Failed", {"terminated": {"exitCode": 1, "message": '{"ran": true}'}})
    eventually(lambda: client.get("train").status.stopping)
    assert agents.fail(f"{node}3", Response.NODE).closed_at
    assert TAINT in agents.node(node)["spec"]["taints"]
    eventually(lambda: client.get("train").status.reason == "GpuFault")
    plane.end_pods("train", 1)
    eventually(lambda: client.get("train").status.attempt == 2)
    assert node not in map(node_of, plane.start_pods("train", 2))
    eventually(lambda: client.get("train").phase == "Running")
    plane.end_pods("train", 1, stopped=True, setback="GpuFault", fenced="GPU 0 reported Xid 94")
    status = eventually(lambda: (it := client.get("train").status).attempt == 3 and it)
    assert (status.retries, [it.reason for it in status.attempts[:2]]) == (0, ["GpuFault"] * 2)


def test_a_task_that_a_sick_driver_will_not_let_die_is_given_up(plane, client, agents, running):
    node = running("train", role(gpus=4), haltGraceSeconds=1).status.tasks[0].node
    agents.fail(f"{node}0", Response.NODE)
    status = eventually(lambda: (it := client.get("train").status).attempt == 2 and it)
    assert (status.lost_attempts, status.retries) == ([1], 0)
    assert status.tasks[0].node != node


def test_the_breaker_keeps_one_of_two_nodes_and_the_doctor_says_so(plane, client, agents, running, jobkit):
    assert agents.fail("a0", Response.NODE).closed_at
    running("train", role(gpus=4))
    assert agents.fail("b0", Response.NODE).held_open
    plane.stop(plane.scheduler)
    plane.start_scheduler()
    running("cpu", role())
    assert (agents.health("a").held_open, agents.health("b").closed_at) == (False, 0)
    assert client.get("train").status.reason == "Running"
    found = hardware.examine(plane.api, {name: agents.node(name) for name in "ab"})
    assert [(it.level, it.hosts) for it in found] == [("fault", ["a"]), ("fault", ["b"])]
    assert "a0 broke. The node gets no new jobs." in found[0].message
    assert "breaker" in found[1].message
    assert "jobkit cluster test-node a" in found[0].fix
    eventually(lambda: "a: a0 broke." in jobkit("top").stdout)


def test_a_guarantee_holds_on_the_nodes_that_are_left(plane, client, guest, agents, running, submit, reaches):
    layout = cells.check_short_form({"nlp": "1 node"}, machines_in(client.sharing.overview())).layout.to_json()
    plane.api.call("PATCH", f"{CONFIG_MAPS}/jobkit-cells", {"data": {"layout.json": json.dumps(layout)}})
    try:
        eventually(lambda: client.sharing.overview()["layout"] == layout)
        node = running("owner", role(gpus=4), virtualCluster="nlp").status.tasks[0].node
        other = running("borrower", role(gpus=4), priority=-1).status.tasks[0].node
        agents.fail(f"{node}0", Response.NODE)
        halts(plane, "owner")
        halts(plane, "borrower")
        assert list(map(node_of, plane.start_pods("owner", 1))) == [other]
        # In this virtual cluster, an idle job keeps its GPUs.
        reaches("owner", "Running")
        agents.report(idle_seconds=HOUR)
        assert not reaches("owner", "IdleGpus").status.yields
    finally:
        plane.api.call("PATCH", f"{CONFIG_MAPS}/jobkit-cells", {"data": {"layout.json": ""}})
        eventually(lambda: client.sharing.overview()["layout"]["virtualClusters"] == ["default"])


def metrics(**headers):
    return urllib3.request("GET", f"http://127.0.0.1:{METRICS_PORT}/metrics", headers=headers)


def test_use_shows_in_top_usage_status_and_for_a_token_in_prometheus(plane, client, agents, running, reaches, jobkit):
    running("train")
    agents.report(measured_seconds=60, busy_seconds=45, cpu_cores=1.5)
    eventually(lambda: any("train" in line and "75%" in line for line in jobkit("top").stdout.splitlines()), pause=1)
    shown = eventually(
        lambda: (it := json.loads(jobkit("usage", "-o", "json").stdout))["usage"][0]["gpuUsePercent"] and it
    )
    assert shown["usage"][0]["gpuUsePercent"] == shown["virtualClusters"][0]["gpuUsePercent"] == 75
    assert metrics().status == metrics(Authorization="Bearer wrong").status == 401
    lines = metrics(Authorization="Bearer t").data.decode().splitlines()
    held = [it for it in lines if it.startswith("DCGM_FI_DEV_GPU_UTIL{") and 'namespace="user-demo"' in it]
    assert [line.rpartition(" ")[2] for line in held] == ["80.0"] * 4
    assert (
        sum(
            it.startswith("jobkit_task_cpu_cores{") and 'job_name="train"' in it and it.endswith(" 1.5") for it in lines
        )
        == 2
    )
    assert "train" not in urllib3.request("GET", f"http://{plane.metrics_address}/metrics").data.decode()
    plane.end_pods("train", peakMemory=3 << 30, gpuMeasured=100, gpuBusy=62)
    reaches("train", "Succeeded")
    status = " ".join(jobkit("status", "train").stdout.split())
    assert "Peak memory: 3.0Gi in one task Mean GPU use: 62%" in status


def test_an_elastic_jobs_gpus_are_counted_and_its_task_leaves_a_sick_card(plane, client, agents, jobkit):
    pod = role(gpus=2)["template"] | {"metadata": {"name": "bert-0", "labels": {"adaptdl/job": "bert"}}}
    pod["spec"] |= {"nodeName": "a"}
    pod["spec"]["containers"][0] |= {"image": "unused"}
    metadata = (pod := plane.api.call("POST", "/api/v1/namespaces/user-guest/pods", pod))["metadata"]
    task = TaskReport(
        metadata["uid"], "user-guest", "bert-0", "main", ["a0", "a1"], measured_seconds=60, busy_seconds=30
    )
    eventually(lambda: "(elastic)" in jobkit("top").stdout, pause=0.5)
    report = NodeReport(time.time(), [], [task], [Fault("1", Response.CARD, "It broke.", "", time.time(), "a1")])
    plane.api.call("POST", REPORTS, {"metadata": {"name": "a"}, "data": {REPORT_KEY: json.dumps(report.to_json())}})
    eventually(lambda: "deletionTimestamp" in plane.api.call("GET", path_of(pod))["metadata"])
    row = {"user": "guest", "virtualCluster": "(elastic)", "gpuUsePercent": 50}.items()
    eventually(
        lambda: any(row <= it.items() for it in json.loads(jobkit("usage", "-o", "json").stdout)["usage"]), pause=0.5
    )


def test_an_agent_may_write_its_own_nodes_report_and_no_user_may_read_it(plane, client, agents):
    plane.install("agent", {"image": "unused"})
    pod = {"metadata": {"name": "agent"}, "spec": {"nodeName": "a", "serviceAccountName": "jobkit-agent"}}
    pod["spec"]["containers"] = [{"name": "agent", "image": "unused"}]
    plane.api.call("POST", "/api/v1/namespaces/jobkit-system/pods", pod)
    bound = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "agent"}}}
    token = plane.api.call("POST", "/api/v1/namespaces/jobkit-system/serviceaccounts/jobkit-agent/token", bound)
    agent = Api(plane.kubeconfig_for(token["status"]["token"]))

    def is_refused(method, path, body=None, api=agent):
        with suppress(Forbidden, InvalidJob):
            return not api.call(method, path, body, **({"dryRun": "All"} if body else {}))
        return True

    eventually(lambda: not is_refused("POST", REPORTS, {"metadata": {"name": "a"}}))
    eventually(lambda: is_refused("POST", REPORTS, {"metadata": {"name": "b"}}))
    assert is_refused("GET", "/api/v1/pods")
    assert is_refused("POST", CONFIG_MAPS, {"metadata": {"name": "a"}})
    assert is_refused("GET", REPORTS, api=client.api)
    assert is_refused("GET", "/api/v1/namespaces/jobkit-system/secrets/jobkit-metrics", api=client.api)
