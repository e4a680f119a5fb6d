"""Pipelines and model servers under the real scheduler. The tests stand in for the kubelets."""

from contextlib import suppress
from dataclasses import replace

import pytest

from jobkit.api import Api
from jobkit.client.pipelines import phase_of
from jobkit.errors import Conflict, Forbidden, InvalidJob, NotFound
from jobkit.formats import load, parse_flags
from jobkit.model.submission import Submission
from jobkit_formats import services
from tests.api.control_plane import NAMESPACE, node_of, path_of
from tests.support import PROGRAMS, eventually, run, training_job

INGRESSES = f"/apis/networking.k8s.io/v1/namespaces/{NAMESPACE}/ingresses"
DIAMOND = """
name: study
command: work
cpus: 0.1
steps:
  report: {after: [left, right]}
  left: {after: fetch-data}
  right: {after: fetch-data}
  fetch-data: {}
"""


@pytest.fixture
def diamond(tmp_path):
    (tmp_path / "pipeline.yaml").write_text(DIAMOND)
    return load(tmp_path, ship_code=False)


def variables(pod):
    return {variable["name"]: variable.get("value") for variable in pod["spec"]["containers"][0]["env"]}


def test_a_failure_stops_what_depends_on_it_and_a_retry_repeats_only_that(plane, client, reaches, diamond):
    def finish(step, code=0):
        (pod,) = plane.start_pods(f"study-{step}", 1)
        plane.end_pods(f"study-{step}", code, lastLines="no such column")
        reaches(f"study-{step}", "Failed" if code else "Succeeded")
        return variables(pod)

    assert client.pipelines.submit(diamond) == "study"
    reaches("study-left", "WaitingForJobs")
    finish("fetch-data")
    finish("left")
    finish("right", code=3)
    assert phase_of(client.pipelines.wait("study")) == "Failed"
    shown = run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, "status", "study").stdout
    assert [" ".join(line.split()) for line in shown.splitlines() if line] == [
        "study is Failed.",
        "fetch-data Succeeded All awaited tasks finished.",
        "├─ left Succeeded All awaited tasks finished.",
        "└─ right Failed Task worker-0 exited with code 3.",
        "└─ report (also after left) Failed It comes after study-right, which is Failed.",
        "Last lines of worker-0:",
        "no such column",
    ]

    client.pipelines.resume("study")
    finish("right")
    seen = finish("report")
    steps = {step.name.removeprefix("study-"): step for step in client.pipelines.wait("study")}
    assert {name: step.status.attempt for name, step in steps.items()} == {
        "fetch-data": 1,
        "left": 1,
        "right": 2,
        "report": 1,
    }
    assert seen["JOBKIT_INPUT_FETCH_DATA"] == f"/jobkit/{steps['fetch-data'].folder}/output"
    assert seen["JOBKIT_INPUT_RIGHT"] == f"/jobkit/{steps['right'].folder}/output"


def test_halt_resume_and_rm_apply_to_the_whole_and_a_second_run_has_its_own_name(plane, client, diamond):
    def jobkit(*words):
        return run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, *words).stdout

    assert [client.pipelines.submit(diamond) for _ in range(2)] == ["study", "study-2"]
    assert client.submit(replace(Submission(training_job("study")), exact_name=False)).name == "study-3"
    client.remove("study-3", force=True)
    with pytest.raises(Conflict, match="already a pipeline study"):
        client.submit(replace(Submission(training_job("study")), exact_name=True))
    assert client.get("study-2-left").spec.after == ["study-2-fetch-data"]
    assert jobkit("halt", "study").startswith("study is Halted.")
    assert {step.phase for step in client.pipelines.steps("study")} == {"Halted"}
    assert phase_of(client.pipelines.resume("study")) == "Starting"
    jobkit("rm", "--force", "study")
    assert {job.labels["jobkit.dev/pipeline"] for job in client.jobs()} == {"study-2"}


def test_a_step_that_is_refused_leaves_no_other_behind(guest, tmp_path):
    (tmp_path / "pipeline.yaml").write_text(DIAMOND.replace("fetch-data: {}", "fetch-data: {volumes: absent}"))
    with pytest.raises(NotFound, match="absent"):
        guest.pipelines.submit(load(tmp_path, ship_code=False))
    assert guest.jobs() == []


def serving_with(**changes):
    def edit(job):
        for name, value in changes.items():
            setattr(job.spec.serving, name, value)

    return edit


class Server:
    def __init__(self, plane, client, replicas, gpus):
        self._plane, self._client = plane, client
        flags = parse_flags({"name": "model", "replicas": replicas, "gpus": gpus, "image": "images.test/server"})
        client.submit(services.model_server("/jobkit/one", flags))

    def update(self, **change):
        self._client.change("model", serving_with(**change))

    def pods(self):
        """By version. Those that have been deleted are cleared away, as by a kubelet."""
        found = {}
        for pod in self._plane.pods("model"):
            if "deletionTimestamp" not in pod["metadata"]:
                found.setdefault(int(variables(pod)["JOBKIT_MODEL_VERSION"]), []).append(pod)
                continue
            with suppress(NotFound):
                self._plane.report(pod, "Failed", {"terminated": {"exitCode": 143, "message": '{"stopped": true}'}})
                self._plane.api.call("DELETE", path_of(pod), {"gracePeriodSeconds": 0})
        return found

    def next_pod(self):
        return eventually(
            lambda: next((p for ps in self.pods().values() for p in ps if "nodeName" not in p["spec"]), None)
        )

    def start(self, pod, state=None, phase="Failed"):
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node_of(pod)}}
        self._plane.api.call("POST", f"{path_of(pod)}/binding", binding)
        self._plane.report(pod, phase if state else "Running", state or {"running": {}})

    def sizes(self):
        return {version: len(pods) for version, pods in self.pods().items()}


BROKEN = {"terminated": {"exitCode": 1, "message": '{"ran": true, "lastLines": "not a model"}'}}


def test_replicas_are_replaced_one_by_one_and_a_broken_version_replaces_none(plane, client, reaches):
    server = Server(plane, client, replicas=2, gpus=1)
    for _ in range(2):
        server.start(server.next_pod())
    reaches("model", "Serving")

    server.update(version=2, model="/jobkit/two")
    for old, new in ((2, 1), (1, 2)):
        spare = server.next_pod()
        assert server.sizes() == {1: old, 2: new}
        server.start(spare)
    eventually(lambda: server.sizes() == {2: 2})
    assert reaches("model", "Serving").status.message == "Serving version 2 from 2 replica(s)."

    serving = {pod["metadata"]["uid"] for pod in server.pods()[2]}
    server.update(version=3, model="/jobkit/broken")
    server.start(server.next_pod(), BROKEN)
    failed = reaches("model", "UpdateFailed").status
    assert failed.message == "Version 3 exited with code 1, so version 2 is still served."
    assert failed.serving.failed.last_lines == "not a model"
    eventually(lambda: server.sizes() == {2: 2})
    assert {pod["metadata"]["uid"] for pod in server.pods()[2]} == serving

    client.halt("model", wait=False)
    eventually(lambda: server.pods() == {} and client.get("model").phase == "Halted")
    assert "warnings" not in client.get("model").resource["status"]
    client.resume("model")
    assert variables(server.next_pod())["JOBKIT_MODEL"] == "/jobkit/two"


def test_an_update_without_room_for_a_spare_waits_and_says_so(plane, client, reaches):
    server = Server(plane, client, replicas=2, gpus=4)
    for _ in range(2):
        server.start(server.next_pod())
    reaches("model", "Serving")
    server.update(version=2)
    waiting = reaches("model", "WaitingForRoom")
    assert (waiting.phase, server.sizes()) == ("Running", {1: 2})
    assert "waits for room for one more replica" in waiting.status.message
    server.update(replicas=1)
    server.start(server.next_pod())
    eventually(lambda: server.sizes() == {2: 1})


def test_a_replica_that_cannot_pull_its_image_takes_no_other_down(plane, client, reaches):
    server = Server(plane, client, replicas=2, gpus=1)
    server.start(healthy := server.next_pod())
    reaches("model", "Updating")
    server.start(stuck := server.next_pod(), {"waiting": {"reason": "ErrImagePull", "message": "not found"}}, "Pending")
    assert server.next_pod()["metadata"]["name"] != stuck["metadata"]["name"]
    assert healthy["metadata"]["uid"] in [pod["metadata"]["uid"] for pod in server.pods()[1]]


def test_a_first_version_that_is_broken_fails_the_job(plane, client, reaches):
    server = Server(plane, client, replicas=1, gpus=0)
    server.start(server.next_pod(), BROKEN)
    eventually(lambda: server.pods() == {} and client.get("model").finished)
    assert client.get("model").status.tasks[0].last_lines == "not a model"


def test_a_route_follows_from_its_owners_name_and_users_can_make_none(plane, client):
    Server(plane, client, replicas=1, gpus=0).next_pod()
    path = f"{INGRESSES}/model-{client.get('model').uid}"
    eventually(lambda: path.rpartition("/")[2] in str(plane.api.call("GET", INGRESSES)))
    route = plane.api.call("GET", path)
    assert route["spec"]["rules"][0]["http"]["paths"][0]["path"] == "/demo/model/"
    guest = Api(plane.guest_kubeconfig)
    with pytest.raises(Forbidden):
        guest.call("POST", INGRESSES.replace("demo", "guest"), {"metadata": {"name": "mine"}, "spec": route["spec"]})
    with pytest.raises(InvalidJob, match="needs a higher version"):
        client.change("model", serving_with(public=True))
