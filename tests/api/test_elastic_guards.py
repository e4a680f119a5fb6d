"""AdaptDL's replicas get the guards that test_pod_guards.py shows for other tasks."""

from jobkit.client.api import Api
from jobkit.model.submission import Submission
from tests.api import test_elastic
from tests.api.adaptdl import IMAGE, adaptdl_job
from tests.api.control_plane import NAMESPACE, path_of
from tests.api.test_elastic import clear_away, refusal_of, start
from tests.support import eventually

cluster, plane = test_elastic.cluster, test_elastic.plane


def test_a_replica_gets_no_other_devices_and_asks_the_registry_until_it_has_pulled(plane, client, reaches):
    assert "container 'Main_X'" in refusal_of(plane, adaptdl_job("job", container={"name": "Main_X"}))
    settings = {"metadata": {"name": "settings"}, "data": {"NVIDIA_VISIBLE_DEVICES": "all", "RATE": "1"}}
    Api(plane.user_kubeconfig).call("POST", f"/api/v1/namespaces/{NAMESPACE}/configmaps", settings)
    given = {"env": [{"name": "NVIDIA_GDS", "value": "enabled"}], "envFrom": [{"configMapRef": {"name": "settings"}}]}
    client.submit(Submission(adaptdl_job("job", container=given)))
    (pod,) = start(plane, "job")
    (main,) = pod["spec"]["containers"]
    variables = {it["name"]: it for it in main["env"]}
    assert (main["imagePullPolicy"], main.get("envFrom")) == ("Always", None)
    assert variables.keys() & {"RATE", "NVIDIA_VISIBLE_DEVICES"} == {"RATE"}
    assert "value" not in variables["NVIDIA_GDS"]

    (report,) = plane.api.call("GET", path_of(pod))["status"]["containerStatuses"]
    plane.api.call("PATCH", f"{path_of(pod)}/status", {"status": {"containerStatuses": [report | {"imageID": IMAGE}]}})
    eventually(lambda: client.get("job").account.get("pulledImages"))
    client.halt("job", wait=False)
    clear_away(plane, "job")
    reaches("job", "Halted")
    client.resume("job")
    assert start(plane, "job")[0]["spec"]["containers"][0]["imagePullPolicy"] == "IfNotPresent"

    client.submit(Submission(adaptdl_job("other", container={"envFrom": [{"secretRef": {"name": "never"}}]})))
    assert "Secret never, which does not exist" in reaches("other", "Failed").status["message"]
