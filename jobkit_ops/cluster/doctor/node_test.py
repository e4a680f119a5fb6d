"""`jobkit cluster test-node` tests one node, and returns it to service if it passes."""

import time
from collections.abc import Callable
from pathlib import Path

import tenacity

from jobkit.api import Api
from jobkit.client import Client
from jobkit.errors import Conflict, JobkitError, NotFound
from jobkit.model import GPU, SYSTEM_NAMESPACE, Json
from jobkit.model.elastic import is_elastic_node
from jobkit.model.health import Fault, NodeHealth, NodeReport, Response
from jobkit.model.shapes import pod_requests
from jobkit_ops.cluster.doctor import gang, gpus, hardware, kubernetes
from jobkit_ops.cluster.doctor.findings import Finding, Level, Reports, control_report, findings_of

PLUGINS = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/pods"
PLUGIN_SECONDS = 120


def run(name: str, reports: Reports) -> list[Finding]:
    """The node is kept from other jobs meanwhile. If it fails, it is closed until it passes."""
    settings = control_report(reports)
    if not settings["users"]:
        raise JobkitError("The test runs as a job, and so needs a user. Add one to cluster_users.")
    client = Client(str(Path(settings["state_dir"], "admin.kubeconfig")), f"user-{settings['users'][0]}")
    test = NodeTest(client, name, reports)
    test.check_that_it_can_run()
    test.begin()
    found = test.try_gpus() or test.try_jobs()
    if found[0].level == Level.WARNING:
        raise Conflict(f"{name} gets no jobs until its test has run. {found[0].message} {found[0].fix}")
    test.end([finding for finding in found if finding.level == Level.FAULT])
    health = NodeHealth.of(test.node())
    if health.faults:
        return [*found, Finding("hardware", Level.FAULT, health.faults[0].message, health.faults[0].fix, [name])]
    return [*found, Finding("hardware", Level.OK, "It is in service.", "", [name])]


class NodeTest:
    def __init__(self, client: Client, name: str, reports: Reports) -> None:
        self._client, self._name, self._reports = client, name, reports
        self._api: Api = client.api
        self._path = f"/api/v1/nodes/{name}"

    def node(self) -> Json:
        return self._api.call("GET", self._path)

    def _report(self) -> NodeReport:
        return hardware.reports(self._api).get(self._name, NodeReport())

    def check_that_it_can_run(self) -> None:
        name = self._name
        if name not in (names := [it["metadata"]["name"] for it in self._api.call("GET", "/api/v1/nodes")["items"]]):
            raise NotFound(f"There is no node {name}. There are: {', '.join(names)}.")
        if kubernetes.conditions(self.node()).get("Ready") != "True":
            raise Conflict(f"{name} is not Ready. See `jobkit cluster doctor`.")
        for fault in (it for it in self._report().faults if it.lasting and it.response != Response.SUSPECT):
            raise Conflict(f"{name} still has its fault. {fault.message} {fault.fix}")
        live = f"spec.nodeName={name},status.phase!=Succeeded,status.phase!=Failed"
        if any(
            GPU in pod_requests(it["spec"]) for it in self._api.call("GET", "/api/v1/pods", fieldSelector=live)["items"]
        ):
            raise Conflict(f"Jobs hold GPUs of {name}, and the test needs them all. First: jobkit cluster drain {name}")

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(Conflict), stop=tenacity.stop_after_attempt(10), reraise=True
    )
    def _change(self, edit: Callable[[NodeHealth], NodeHealth]) -> None:
        patch = edit(NodeHealth.of(node := self.node())).patch(node)
        patch["spec"]["unschedulable"] = None
        self._api.call("PATCH", self._path, patch)

    def begin(self) -> None:
        forgiven = [fault.id for fault in self._report().faults]
        self._change(lambda _: NodeHealth(testing=True, tested_at=time.time(), forgiven=forgiven))

    def try_gpus(self) -> list[Finding]:
        """Return nothing once every card is offered. NVIDIA's plugin takes a card back only when it starts."""
        chosen = {
            "labelSelector": "app.kubernetes.io/name=nvidia-device-plugin",
            "fieldSelector": f"spec.nodeName={self._name}",
        }
        if list(kubernetes.gpu_problems({self._name: self.node()}, self._reports)):
            self._api.call("DELETE", PLUGINS, None, **chosen)
        deadline = time.monotonic() + PLUGIN_SECONDS
        while problems := list(kubernetes.gpu_problems({self._name: self.node()}, self._reports)):
            if time.monotonic() > deadline:
                return findings_of("gpus", problems, "")
            time.sleep(1)
        return []

    def try_jobs(self) -> list[Finding]:
        if is_elastic_node(node := self.node()):
            return [Finding("gang", Level.OK, "No job was tried, since it takes only elastic ones.", "", [self._name])]
        found = [gang.examine(self._client, [self._name], gang.platform_image(self._api))]
        if found[0].level == Level.OK and kubernetes.with_real_gpus({self._name: node}, self._reports):
            # The doctor would pass over a node that has the test's own taint.
            found += gpus.examine(self._client, {self._name: node | {"spec": {}}})
        return found

    def end(self, failures: list[Finding]) -> None:
        def record(health: NodeHealth) -> NodeHealth:
            now, health.testing = time.time(), False
            for failure in failures[:1]:
                health.faults.append(
                    Fault(
                        f"test/{now:.0f}", Response.RETIRE, f"It failed its test: {failure.message}", failure.fix, now
                    )
                )
                health.closed_at = now
            return health

        self._change(record)
