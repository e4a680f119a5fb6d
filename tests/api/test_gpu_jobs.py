"""The image and the InfiniBand devices that a job's pods get. The nodes' hardware is simulated."""

import json

import pytest

from jobkit import formats
from jobkit.model import CLUSTER_INFO, INFINIBAND, ROLE_LABEL
from jobkit.model.reports import CONFIG_MAPS
from jobkit_formats import services
from tests.api.control_plane import DEFAULT_IMAGE, node_of
from tests.support import eventually, role

CUDA, BENCH, BENCH_CUDA = (f"images.test/{name}@sha256:{'1' * 64}" for name in ("cuda", "bench", "bench-cuda"))
FOR_GPUS = {"defaultGpuImage": CUDA, "images": {"jobkit-workbench": BENCH, "jobkit-workbench-cuda": BENCH_CUDA}}


@pytest.fixture
def gain_gpu_images(plane):
    """Return a function that does what an install from a bundle with those images does, until the test ends."""
    before = (plane.folder / "cluster.json").read_text()

    def publish(text):
        (plane.folder / "cluster.json").write_text(text)
        plane.api.call("PATCH", f"{CONFIG_MAPS}/{CLUSTER_INFO}", {"data": {"cluster.json": text}})
        plane.scheduler.terminate()
        plane.scheduler.wait()
        plane.start_scheduler()

    yield lambda: publish(json.dumps(json.loads(before) | FOR_GPUS))
    publish(before)


def mains(plane, job, count):
    pods = eventually(lambda: len(found := plane.pods(job)) == count and found, f"the pods of {job}")
    return [(pod["metadata"]["labels"][ROLE_LABEL], pod["spec"]["containers"][0]) for pod in pods]


def test_jobs_with_gpus_get_the_image_for_them_and_no_stored_job_changes_by_itself(
    plane, client, submit, reaches, gain_gpu_images
):
    def images(job, count=1):
        return [main["image"] for _, main in mains(plane, job, count)]

    def halt(job):
        plane.start_pods(job, 1)
        client.halt(job, wait=False)
        reaches(job, "Halting")
        plane.end_pods(job, stopped=True)
        return reaches(job, "Halted")

    submit("old", role(gpus=1))
    old = halt("old")
    gain_gpu_images()
    client.resume("old", formats.changed(old, gpus=2))
    assert images("old") == [DEFAULT_IMAGE]

    submit("cpu")
    submit("gpu", role(gpus=1))
    submit("mixed", role("master"), role(gpus=1))
    assert (images("cpu"), images("gpu"), images("mixed", 2)) == ([DEFAULT_IMAGE], [CUDA], [CUDA, CUDA])
    client.submit(formats.load(name="own", gpus=1, image="own.test/a:1", command="train", ship_code=False))
    assert images("own") == ["own.test/a:1"]
    client.resume("cpu", formats.changed(halt("cpu"), gpus=1))
    assert images("cpu") == [CUDA]

    for gpus, image in enumerate((BENCH, BENCH_CUDA)):
        job = client.submit(services.notebook(formats.parse_flags({"name": f"notebook{gpus}", "gpus": gpus})))
        assert images(job.name) == [image]


@pytest.fixture
def offer_infiniband(plane):
    def offer(node, shares):
        room = {INFINIBAND: shares}
        plane.api.call("PATCH", f"/api/v1/nodes/{node}/status", {"status": {"capacity": room, "allocatable": room}})

    yield offer
    for node in "ab":
        offer(node, None)


def test_a_gang_gets_infiniband_on_all_of_its_hosts_or_on_none(plane, submit, reaches, offer_infiniband):
    def on(node, *arguments, **settings):
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
        return role(*arguments, pod={"affinity": affinity}, **settings)

    def connected(job, *roles):
        submit(job, *roles)
        found = mains(plane, job, sum(each["replicas"] for each in roles))
        assert all("add" not in main["securityContext"]["capabilities"] for _, main in found)
        return sorted(name for name, main in found if main["resources"].get("limits", {}).get(INFINIBAND) == "1")

    offer_infiniband("a", "256")
    offer_infiniband("b", "0")
    # The scheduler has seen both changes once it has used room that came after them.
    plane.api.call("PATCH", "/api/v1/nodes/b", {"metadata": {"labels": {"seen": "yes"}}})
    assert connected("lone", role(pod={"nodeSelector": {"seen": "yes"}})) == []
    assert [node_of(pod) for pod in plane.pods("lone")] == ["b"]
    plane.api.call("PATCH", "/api/v1/nodes/b", {"metadata": {"labels": {"seen": None}}})

    assert connected("whole", on("a", "one"), on("a", "two")) == ["one", "two"]
    assert connected("single", on("a", gpus=1)) == []
    assert connected("apart", on("a", replicas=2, gang=False)) == []
    assert connected("split", on("a", "one", gpus=1), on("b", "two", gpus=1)) == []
    assert connected("helped", on("a", replicas=2, gpus=1), on("b", "launcher")) == ["worker", "worker"]
