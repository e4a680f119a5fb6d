"""The gateway's rights, and the routes that it gets with them. tests/lab/test_workflow.py calls models through it."""

import json
import sys

import pytest

from jobkit.api import Api
from jobkit.errors import Forbidden
from jobkit.model import UID_LABEL
from jobkit.model.job import Job
from jobkit_platform.scheduler import manifests
from tests.api.control_plane import NAMESPACE
from tests.support import eventually, training_job

SLICES = f"/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices"


@pytest.fixture(scope="module")
def account(control_plane):
    control_plane.install("gateway", {"image": "unused", "routesImage": "unused", "host": "192.0.2.10"})
    yield control_plane.sign_in("jobkit-system", "jobkit-gateway")
    control_plane.tool("helm", "uninstall", "gateway", "--namespace=jobkit-system")


@pytest.mark.parametrize("scope", ["", f"/namespaces/{NAMESPACE}", "/namespaces/jobkit-system"])
def test_the_gateway_can_read_no_secret(account, scope):
    with pytest.raises(Forbidden):
        Api(account).call("GET", f"/api/v1{scope}/secrets")


def test_traefik_itself_has_no_token(control_plane, account):
    deployment = control_plane.api.call("GET", "/apis/apps/v1/namespaces/jobkit-system/deployments/jobkit-gateway")
    pod = deployment["spec"]["template"]["spec"]
    holders = [it["name"] for it in pod["containers"] if "token" in (mount["name"] for mount in it["volumeMounts"])]
    assert (pod["automountServiceAccountToken"], holders) == (False, ["routes"])


def test_a_route_leads_to_the_replicas_that_are_ready(control_plane, account, tmp_path):
    api, file = control_plane.api, tmp_path / "routes.yaml"
    job = Job(training_job("model") | {"metadata": {"name": "model", "namespace": NAMESPACE, "uid": "1234"}})
    path, ingress = list(manifests.route(job).items())[-1]
    writer = control_plane.spawn("routes", sys.executable, "-m", "jobkit_platform.routes", file, KUBECONFIG=account)

    def route():
        http = json.loads(file.read_text()).get("http", {}) if file.exists() else {}
        if router := http.get("routers", {}).get("model-1234"):
            return [
                router["rule"],
                *(it["url"] for it in http["services"][router["service"]]["loadBalancer"]["servers"]),
            ]
        return None

    def endpoints(*ready):
        return [{"addresses": [f"192.0.2.{n}"], "conditions": {"ready": it}} for n, it in enumerate(ready, 1)]

    rule = "PathPrefix(`/demo/model/`)"
    api.call("POST", path, ingress)
    eventually(lambda: route() == [rule])
    metadata = {"name": "slice", "labels": {UID_LABEL: "1234", "kubernetes.io/service-name": "model-1234"}}
    body = {"metadata": metadata, "addressType": "IPv4", "ports": [{"port": 8080}]}
    api.call("POST", SLICES, body | {"endpoints": endpoints(True, False)})
    eventually(lambda: route() == [rule, "http://192.0.2.1:8080"])
    api.call("PATCH", f"{SLICES}/slice", {"endpoints": endpoints(False, True)})
    eventually(lambda: route() == [rule, "http://192.0.2.2:8080"])
    api.call("DELETE", f"{path}/model-1234")
    eventually(lambda: route() is None)
    control_plane.stop(writer)
