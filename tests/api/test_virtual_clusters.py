"""Two nodes of four GPUs, divided between teams. demo may use every virtual cluster, and guest only nlp and default."""

import json
import urllib.request

import pytest

from jobkit.client.sharing import machines_in
from jobkit.errors import InvalidJob
from jobkit.model.reports import CONFIG_MAPS
from jobkit.model.submission import Submission
from jobkit_ops import cells
from tests.api.control_plane import node_of
from tests.support import PROGRAMS, eventually, refusal, role, run, training_job

TWO_TEAMS = {"vision": "1 node", "nlp": "1 node"}


@pytest.fixture
def divide(plane, client):
    def store(text):
        plane.api.call("PATCH", f"{CONFIG_MAPS}/jobkit-cells", {"data": {"layout.json": text}})

    def divide(shares):
        if isinstance(shares, str):
            return store(shares)
        layout = cells.check_short_form(shares, machines_in(client.sharing.overview())).layout.to_json()
        store(json.dumps(layout))
        return eventually(lambda: client.sharing.overview()["layout"] == layout)

    yield divide
    store("")
    eventually(lambda: client.sharing.overview()["layout"]["virtualClusters"] == ["default"])


@pytest.fixture
def jobkit(plane):
    return lambda *words, **options: run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, *words, **options)


def test_an_owner_preempts_a_borrower_which_resumes_and_all_of_it_can_be_seen(
    plane, client, guest, submit, reaches, divide, jobkit
):
    divide(TWO_TEAMS)
    wide = role(replicas=2, gpus=4)
    guest.submit(
        Submission(training_job("secret-plan", wide, virtualCluster="nlp", priority=-1, haltGraceSeconds=9999))
    )
    plane.start_pods("secret-plan", 2)
    assert reaches("secret-plan", "Running", guest).status.allocation.to_json() == {"borrowing": True}
    submit("owner", role(gpus=4), virtualCluster="vision")
    reaches("owner", "Preempting")
    assert "demo in vision" in reaches("secret-plan", "Preempted", guest).status.message
    eventually(lambda: [pod["metadata"].get("deletionGracePeriodSeconds") for pod in plane.pods()] == [300, 300])

    plane.end_pods("secret-plan", stopped=True)
    plane.start_pods("owner", 1)
    reaches("secret-plan", "NothingIdle", guest)
    eventually(lambda: [job["reason"] for job in client.sharing.overview()["queue"]] == ["NothingIdle"])
    shares = {share["name"]: share for share in json.loads(jobkit("vc", "ls", "-o", "json").stdout)["virtualClusters"]}
    assert [shares["vision"][key] for key in ("granted", "used", "borrowed", "queued")] == [4, 4, 0, 0]
    assert [shares["nlp"][key] for key in ("granted", "used", "borrowed", "queued")] == [4, 0, 0, 8]
    top = jobkit("top").stdout
    assert "AAAA" in top and "····" in top and "owner" in top and "guest" in top
    assert "secret-plan" not in top + json.dumps(client.sharing.overview())

    plane.end_pods("owner")
    status = reaches("secret-plan", "Starting", guest).status
    assert (status.attempt, status.retries, status.attempts[0].reason) == (2, 0, "Preempted")
    events = "/api/v1/namespaces/user-guest/events"
    eventually(
        lambda: ("Warning", "Preempted") in [(e["type"], e["reason"]) for e in plane.api.call("GET", events)["items"]]
    )

    def metrics():
        return urllib.request.urlopen(f"http://{plane.metrics_address}/metrics").read().decode()

    eventually(lambda: 'jobkit_cells{sku="GPU",state="borrowed",vc="nlp"} 8.0' in metrics())
    assert 'jobkit_preemptions_total{vc="nlp"} 1.0' in metrics()


def test_a_waiting_job_shows_its_place_and_start_and_can_be_moved_up(plane, client, submit, reaches, jobkit):
    whole = role(replicas=2, gpus=4)
    submit("running", whole, timeLimitSeconds=7200)
    plane.start_pods("running", 2)
    submit("first", whole)
    submit("second", whole)
    eventually(lambda: client.get("first").status.queue and client.get("second").status.queue)
    assert "number 1 in line. By the time limits, it starts in about 2h" in jobkit("status", "first").stdout
    assert client.get("second").status.queue.to_json() == {"position": 2}

    jobkit("priority", "second", "5", "--no-preempt")
    eventually(lambda: client.get("second").status.queue.position == 1)
    assert client.get("running").phase == "Running"
    client.set_priority("second", 5, preempt=True)
    assert "priority 5" in reaches("running", "Preempted").status.message
    plane.end_pods("running", stopped=True)
    assert reaches("second", "Starting").status.queue is None


def test_a_job_that_can_never_fit_is_refused_with_the_largest_shape_that_would(client, submit, divide, jobkit):
    message = refusal(jobkit("submit", "--no-code", "--gpus", "8", "--", "train", check=False))
    assert "The largest shape that would is 2 task(s) of 4 GPU, 16 CPU, 64 GiB" in message
    divide({"vision": "3 GPUs"})
    with pytest.raises(InvalidJob, match=r"1 task\(s\) of 3 GPU, 12 CPU, 48 GiB"):
        submit("job", role(gpus=4), virtualCluster="vision")
    with pytest.raises(InvalidJob, match="Choose from: vision, default"):
        submit("job", virtualCluster="vison")
    assert client.jobs() == []


def test_new_layouts_and_restarts_touch_no_pod_and_a_damaged_layout_is_ignored(plane, client, submit, reaches, divide):
    divide({"vision": "pinned b, 2 GPUs"})
    submit("pinned", role(gpus=4, pinnedCell="b"), virtualCluster="vision")
    submit("plain", role(gpus=2), virtualCluster="vision")
    pods = plane.start_pods("pinned", 1) + plane.start_pods("plain", 1)
    assert [node_of(pod) for pod in pods] == ["b", "a"]
    allocation = reaches("plain", "Running").status.allocation

    divide({"nlp": "2 nodes"})
    eventually(lambda: all(job.status.allocation.borrowing for job in client.jobs()))
    divide({"vision": "pinned b, 2 GPUs"})
    eventually(lambda: client.get("plain").status.allocation == allocation)
    plane.stop(plane.scheduler)
    plane.start_scheduler()
    submit("next", role(gpus=1), virtualCluster="vision")
    reaches("next", "NoRoom")
    divide('{"grants": 5}')
    eventually(lambda: "jobkit-cells is damaged" in (plane.folder / "scheduler.log").read_text())
    assert {pod["metadata"]["uid"] for pod in plane.pods() if "deletionTimestamp" not in pod["metadata"]} == {
        pod["metadata"]["uid"] for pod in pods
    }
    plane.end_pods("plain")
    reaches("next", "Starting")


def test_usage_outlasts_the_job_which_its_ttl_removes(plane, client, submit, reaches, divide, jobkit):
    def hours():
        return sum(used for account, used in client.sharing.usage().items() if account.vc == "metered")

    divide({"metered": "1 node"})
    submit("job", role(gpus=4), virtualCluster="metered", ttlSecondsAfterFinished=0)
    plane.start_pods("job", 1)
    while_running = eventually(hours)
    plane.end_pods("job")
    eventually(lambda: client.jobs() == [] and hours() == hours())
    (row,) = (r for r in json.loads(jobkit("usage", "-o", "json").stdout)["usage"] if r["virtualCluster"] == "metered")
    assert (row["user"], row["borrowedGpuHours"]) == ("demo", 0)
    assert row["gpuHours"] >= while_running
    assert "metered" not in jobkit("usage", "--since", "2999-01-01").stdout


def test_a_config_is_compared_with_the_real_nodes(jobkit, tmp_path):
    (file := tmp_path / "all.yml").write_text("other: 1\nscheduler_virtual_clusters:\n  x: 1 node\n  y: 3 GPUs\n")
    totals = json.loads(jobkit("vc", "check", file, "--live", "-o", "json").stdout)["virtualClusters"]
    assert totals == {"x": {"GPU": 4}, "y": {"GPU": 3}, "default": {"GPU": 1}}
    file.write_text(file.read_text().replace("3 GPUs", "5 GPUs"))
    assert f"{file}:4: y asks for 5 GPUs" in refusal(jobkit("vc", "check", file, "--live", check=False))
