"""AdaptDL's real controller, allocator and supervisor beside our scheduler. The tests stand in for the kubelets."""

import json
import signal
from contextlib import suppress

import pytest
import requests

from jobkit.api import Api
from jobkit.client import Client
from jobkit.errors import Conflict, Forbidden, InvalidJob, JobkitError, NotFound
from jobkit.formats import load
from jobkit.model import elastic
from jobkit.model.submission import Submission
from tests.api.adaptdl import IMAGE, AdaptDL, adaptdl_job
from tests.api.control_plane import NAMESPACE, PODS, ControlPlane, path_of
from tests.support import PROGRAMS, PROJECT, eventually, role, run, training_job

JOBS = elastic.jobs_path(NAMESPACE)
CLUSTER_INFO = "/api/v1/namespaces/jobkit-system/configmaps/jobkit-cluster"


@pytest.fixture(scope="module")
def cluster(control_plane, tmp_path_factory):
    """Apart from the other tests' API server. Node b is elastic."""
    plane = ControlPlane(
        tmp_path_factory.mktemp("elastic"), elasticImage=IMAGE, nodeLostSeconds=5, storageClass="shared"
    )
    try:
        plane.start()
        marks = {"metadata": {"labels": {"kubernetes.io/hostname": "b"}}, "spec": {"taints": [elastic.TAINT]}}
        plane.api.call("PATCH", "/api/v1/nodes/b", marks)
        plane.adaptdl = AdaptDL(plane)
        plane.adaptdl.install()
        plane.own_account = plane.sign_in("jobkit-system", "jobkit-adaptdl")
        for part in ("allocator", "controller", "supervisor", "validator"):
            plane.adaptdl.start(part, plane.own_account)
        eventually(lambda: "is not a job name" in refusal_of(plane, adaptdl_job("a.b")), "the webhook")
        yield plane
    finally:
        plane.stop()


@pytest.fixture
def plane(cluster):
    yield cluster
    cluster.tool("kubectl", "delete", "adaptdljobs,trainingjobs", "--all", "--all-namespaces")

    def pods_are_gone():
        for pod in (pods := cluster.api.call("GET", PODS)["items"]):
            with suppress(NotFound):
                cluster.api.call("DELETE", path_of(pod), {"gracePeriodSeconds": 0})
        return not pods

    eventually(pods_are_gone)
    for part, process in cluster.adaptdl.processes.items():
        assert process.poll() is None and "Traceback" not in cluster.adaptdl.log(part), cluster.adaptdl.log(part)


def refusal_of(plane, job, kubeconfig=None):
    api = Api(kubeconfig or plane.user_kubeconfig)
    try:
        api.call("POST", elastic.jobs_path(api.namespace), job, dryRun="All")
    except JobkitError as error:
        return str(error)
    return ""


def replicas(plane, job):
    return plane.api.call("GET", PODS, labelSelector=f"{elastic.JOB_LABEL}={job}")["items"]


def start(plane, job, count=1):
    def unbound():
        found = [pod for pod in replicas(plane, job) if "nodeName" not in pod["spec"]]
        return len(found) == count and found

    for pod in (pods := eventually(unbound, f"{count} pod(s) of {job}")):
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": "b"}}
        plane.api.call("POST", f"{path_of(pod)}/binding", binding)
        plane.report(pod, "Running", {"running": {}})
    return pods


def end(plane, pods, code, **report):
    for pod in pods:
        state = {"terminated": {"exitCode": code, "message": json.dumps({"ran": True, **report})}}
        plane.report(pod, "Failed" if code else "Succeeded", state)


def clear_away(plane, job, code=143, **report):
    """What a kubelet does once the job's pods have been deleted."""
    pods = eventually(
        lambda: (it := replicas(plane, job)) and all("deletionTimestamp" in p["metadata"] for p in it) and it
    )
    if code is not None:
        end(plane, pods, code, **({"stopped": True} | report))
    for pod in pods:
        with suppress(NotFound):
            plane.api.call("DELETE", path_of(pod), {"gracePeriodSeconds": 0})
    return pods


@pytest.fixture
def running(plane, client, reaches):
    def running(name, count=1, **spec):
        client.submit(Submission(adaptdl_job(name, **spec)))
        pods = start(plane, name, count)
        reaches(name, "Running")
        return pods

    return running


def test_a_cluster_without_elastic_nodes_says_how_to_get_them(control_plane):
    with pytest.raises(NotFound, match=r"no elastic nodes.*group `elastic`"):
        Client(control_plane.user_kubeconfig).submit(load(PROJECT / "examples/adaptdl_hello"))


def test_each_scheduler_keeps_to_its_own_nodes(plane, client, running, reaches):
    (pod,) = running("job")
    assert pod["spec"]["nodeSelector"] == {"kubernetes.io/hostname": "b"}
    assert [node["name"] for node in client.sharing.overview()["nodes"]] == ["a"]
    intruder = role(gpus=1, pod={"tolerations": [elastic.TAINT], "nodeSelector": {"kubernetes.io/hostname": "b"}})
    plane.api.call("POST", f"/apis/jobkit.dev/v1/namespaces/{NAMESPACE}/trainingjobs", training_job("fixed", intruder))
    assert reaches("fixed", "Queued").status.attempt == 0
    with pytest.raises(Conflict, match="already a job job"):
        client.submit(Submission(training_job("job")))


def test_a_replica_has_its_folders_the_supervisor_and_no_rights(client, running):
    (pod,) = running("job")
    (main,) = pod["spec"]["containers"]
    folder, mounts = client.get("job").folder, {it["mountPath"]: it.get("subPath") for it in main["volumeMounts"]}
    assert mounts == {
        "/jobkit": None,
        "/jobkit/archives": "archives",
        "/opt/jobkit-unpacking": None,
        "/dev/shm": None,
        "/adaptdl/checkpoint": f"{folder}/checkpoints",
        "/adaptdl/share": f"{folder}/share",
    }
    assert (main["command"][-1], main["args"]) == ("run", ["train"])
    assert pod["spec"]["automountServiceAccountToken"] is False
    assert main["securityContext"]["capabilities"]["drop"] == ["NET_RAW"]


@pytest.mark.parametrize("code", [143, 0])
def test_a_halt_frees_the_node_outlasts_a_restart_and_is_resumed(plane, client, running, reaches, code):
    running("job", 2, minReplicas=2)
    client.halt("job", grace=77, wait=False)
    pods = clear_away(plane, "job", code, checkpointTime=1e9)
    assert {pod["metadata"]["deletionGracePeriodSeconds"] for pod in pods} == {77}
    halted = reaches("job", "Halted")
    assert halted.status.attempts[0].checkpoint_time == "2001-09-09T01:46:40Z"

    plane.stop(plane.adaptdl.processes["controller"])
    plane.adaptdl.start("controller", plane.own_account)
    running("other", gpus=4)
    assert (client.halt("job").phase, replicas(plane, "job")) == ("Halted", [])
    assert client.resume("job").phase == "Queued"
    client.kill("other", wait=False)
    clear_away(plane, "other")
    end(plane, start(plane, "job", 2), 0)
    assert client.wait("job").phase == "Succeeded"
    listing = run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, "ls").stdout
    assert "(elastic, 1 restarts)" in listing and "Killed" in listing
    with pytest.raises(Conflict, match="was killed"):
        client.resume("other")


def test_a_job_that_finished_before_the_signal_came_has_succeeded(plane, client, running, reaches):
    running("job")
    client.halt("job", wait=False)
    clear_away(plane, "job", 0, stopped=False)
    reaches("job", "Succeeded")


def test_a_job_that_is_not_preemptible_cannot_be_halted_by_any_means(plane, client, running, reaches):
    running("job", preemptible=False)
    with pytest.raises(Conflict, match="preemptible: false"):
        client.halt("job")
    refused = plane.kubectl_as("demo", "annotate", "adaptdljob/job", "jobkit.dev/halt=true").refusal
    assert "preemptible: false" in refused
    client.kill("job", wait=False)
    assert "cannot be revived" in plane.kubectl_as("demo", "annotate", "adaptdljob/job", "jobkit.dev/kill-").refusal
    clear_away(plane, "job")
    reaches("job", "Killed")


def test_a_job_that_is_not_preemptible_and_exits_with_0_on_a_signal_has_not_succeeded(plane, running, reaches):
    end(plane, running("job", preemptible=False), 0, stopped=True)
    assert reaches("job", "Failed").status.reason == "Evicted"


def test_a_silent_host_does_not_hold_up_a_halt_and_the_next_replica_waits_for_its_lease(plane, client, running):
    running("job")
    client.halt("job", grace=1)
    client.resume("job")
    (pod,) = start(plane, "job")
    settings = next(it["value"] for it in pod["spec"]["containers"][0]["env"] if it["name"] == "JOBKIT_SUPERVISOR")
    assert json.loads(settings)["lostAttempts"] == [1]


def test_a_job_whose_replica_is_turned_away_starts_again(plane, client, reaches):
    client.submit(Submission(adaptdl_job("job")))
    (pod,) = eventually(lambda: replicas(plane, "job"))
    plane.api.call("PATCH", f"{path_of(pod)}/status", {"status": {"phase": "Failed", "reason": "OutOfcpu"}})
    eventually(lambda: client.get("job").status.attempt == 2)


def test_a_very_large_job_with_odd_quantities_holds_up_no_other(client, running):
    limits = {"resources": {"limits": {"example.test/part": "1000000u", "memory": "1.9Gi"}}}
    client.submit(Submission(adaptdl_job("a-large", container=limits, annotations={"notes": "x" * 200_000})))
    running("z-next", container={"resources": {"limits": {"memory": "1.9Gi"}}}, preemptible=False)


def test_a_failure_is_explained_and_can_be_retried(plane, client, running, reaches):
    end(plane, running("job"), 3, lastLines="KeyError: 'x'")
    reaches("job", "Error")
    shown = run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, "status", "job").stdout
    assert "job is Failed. Task replica-0 exited with code 3." in shown and "KeyError: 'x'" in shown
    client.resume("job")
    start(plane, "job")
    assert reaches("job", "Running").status.attempt == 2


def test_a_job_restarts_when_one_replica_is_evicted(plane, running, reaches):
    first, _ = running("job", 2, minReplicas=2)
    plane.api.call("DELETE", path_of(first), {"gracePeriodSeconds": 0})
    clear_away(plane, "job")
    start(plane, "job", 2)
    assert reaches("job", "Running").status.attempt == 2


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"gpus": 5}, "A replica needs 5 GPU, 1 CPU, 1 GiB, and the largest elastic node has 4 GPU, 16 CPU, 64 GiB"),
        ({"gpus": 2, "minReplicas": 3}, "It needs 3 replicas, and the elastic nodes hold 2"),
        ({"container": {"resources": {"limits": {"amd.com/gpu": 1}}}}, "No elastic node has any amd.com/gpu"),
        ({"container": {"resources": {"requests": {"cpu": "100u", "memory": "8E"}}}}, "A replica needs"),
    ],
)
def test_a_job_that_cannot_fit_says_why(client, reaches, spec, reason):
    client.submit(Submission(adaptdl_job("job", **spec)))
    assert reason in reaches("job", "TooLarge").status.message


def give_address(plane, pod, address):
    plane.api.call("PATCH", f"{path_of(pod)}/status", {"status": {"podIP": address, "podIPs": [{"ip": address}]}})


def send_hints(plane, job, hints):
    url = f"http://127.0.0.1:{plane.adaptdl.ports['supervisor']}/hints/{NAMESPACE}/{job}"
    return requests.put(url, json=hints, timeout=60).status_code


def test_a_pod_can_send_hints_only_for_its_own_job(plane, client, running):
    give_address(plane, *running("own"), "127.0.0.1")
    give_address(plane, *running("other"), "127.0.0.2")
    assert [send_hints(plane, job, {"initBatchSize": 8}) for job in ("own", "other")] == [200, 403]
    assert ["train" in client.get(job).resource["status"] for job in ("own", "other")] == [True, False]


def test_no_hints_stop_the_allocator(plane, client, running):
    give_address(plane, *running("job"), "127.0.0.1")
    names = ("alpha_c", "beta_c", "alpha_n", "beta_n", "alpha_r", "beta_r", "gamma")
    for number, hints in enumerate(
        [
            {"maxProfiledReplicas": "many"},
            {"maxProfiledReplicas": 1e300, "initBatchSize": 0, "perfParams": dict.fromkeys(names, 0)},
            {"maxProfiledReplicas": 1, "initBatchSize": 1, "localBszBounds": [99, 1], "perfParams": {"gamma": None}},
        ]
    ):
        assert send_hints(plane, "job", hints) == 200
        # Only a whole pass finds that.
        client.submit(Submission(adaptdl_job(f"next-{number}", gpus=9)))
        eventually(lambda number=number: client.get(f"next-{number}").status.reason == "TooLarge")
    assert client.get("job").phase == "Running"


def test_access_is_granted_by_group_and_gives_no_rights_over_pods_or_status(plane, running):
    assert "may not use the elastic nodes" in refusal_of(plane, adaptdl_job("job"), plane.guest_kubeconfig)
    (pod,) = running("job")
    user = Api(plane.user_kubeconfig)
    with pytest.raises(Forbidden):
        user.call("PATCH", f"{JOBS}/job/status", {"status": {"allocation": ["a"]}})
    with pytest.raises(Forbidden):
        user.call("DELETE", path_of(pod))
    with pytest.raises(Forbidden):
        Api(plane.guest_kubeconfig).call("GET", f"{JOBS}/job")
    with pytest.raises(InvalidJob, match="cannot change"):
        user.call("PATCH", f"{JOBS}/job", {"metadata": {"annotations": {"jobkit.dev/code": "other"}}})


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (adaptdl_job("job", pod={"nodeName": "a"}), "may not set nodeName"),
        (adaptdl_job("job", pod={"serviceAccountName": "jobkit-user"}), "may not set serviceAccountName"),
        (adaptdl_job("job", pod={"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}), "volume of type hostPath"),
        (adaptdl_job("job", container={"securityContext": {"privileged": True}}), "may not set privileged"),
        (adaptdl_job("job", pod={"terminationGracePeriodSeconds": 10**6}), "from 0 to 86400"),
        (adaptdl_job("x" * 53), "is not a job name"),
        (adaptdl_job("job", container={"resources": {"requests": {"cpu": "lots"}}}), "quantities must match"),
        (adaptdl_job("job", annotations={"jobkit.dev/rerun": "-1"}), "must be a number"),
        (adaptdl_job("job", annotations={"jobkit.dev/checkpoint-storage-class": "x"}), "no StorageClass 'x'"),
    ],
)
def test_what_a_fixed_job_may_not_do_and_what_is_invalid_is_refused(cluster, job, message):
    assert message in refusal_of(cluster, job)


def test_checkpoints_can_have_a_claim_of_their_own(plane, client, running):
    storage_class = {"metadata": {"name": "fast"}, "provisioner": "example.test/fast"}
    plane.api.call("POST", "/apis/storage.k8s.io/v1/storageclasses", storage_class)
    wanted = load(PROJECT / "examples/adaptdl_bert", checkpoint_storage_class="fast", checkpoint_storage_size="5Gi")
    (pod,) = running("job", annotations=wanted.resource["metadata"]["annotations"])
    (volume,) = [it for it in pod["spec"]["volumes"] if it["name"] == "jobkit-checkpoints"]
    claims = f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims"
    claim = plane.api.call("GET", f"{claims}/{volume['persistentVolumeClaim']['claimName']}")["spec"]
    assert (claim["storageClassName"], claim["resources"]["requests"]["storage"]) == ("fast", "5Gi")
    with pytest.raises(Conflict, match=r"deleted with it\. Add --purge"):
        client.remove("job", force=True)


def test_no_command_waits_for_an_adaptdl_that_was_uninstalled(plane, client, running):
    def publish(image):
        settings = json.dumps(client.cluster() | {"elasticImage": image})
        plane.api.call("PATCH", CLUSTER_INFO, {"data": {"cluster.json": settings}})

    running("left")
    controller = plane.adaptdl.processes["controller"]
    controller.send_signal(signal.SIGSTOP)
    publish("")
    try:
        for request in (client.halt, client.kill):
            with pytest.raises(Conflict, match="no elastic nodes now"):
                request("left")
        client.remove("left", force=True)
        assert client.jobs() == []
    finally:
        publish(IMAGE)
        controller.send_signal(signal.SIGCONT)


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
    eventually(lambda: client.get("job").details.pulled_images)
    client.halt("job", wait=False)
    clear_away(plane, "job")
    reaches("job", "Halted")
    client.resume("job")
    assert start(plane, "job")[0]["spec"]["containers"][0]["imagePullPolicy"] == "IfNotPresent"

    client.submit(Submission(adaptdl_job("other", container={"envFrom": [{"secretRef": {"name": "never"}}]})))
    assert "Secret never, which does not exist" in reaches("other", "Failed").status.message
