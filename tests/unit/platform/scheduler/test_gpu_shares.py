"""The CPUs and memory that a task gets with its GPUs."""

import pytest

from jobkit.formats import load
from jobkit.model.job import Job, sized
from jobkit.model.layout import Layout, Machine, Sku
from jobkit.model.status import JobStatus
from jobkit_platform.scheduler import gpu_shares
from jobkit_platform.scheduler.placement.allocator import Allocator
from jobkit_platform.scheduler.placement.needs import UNIT, Node

GIB = 1 << 30
BIG, SMALL = Machine("big", 8, "H100", 100, 1000 * GIB), Machine("small", 4, "T4", 20, 100 * GIB)


def rates(*machines, taken=None, **skus):
    layout, cluster = Layout.undivided(machines), Allocator()
    layout.skus.update(skus)
    cluster.configure(layout)
    for each in machines:
        cluster.set_node(Node(each.name, {"cpu": each.cpu * UNIT, "memory": each.memory * UNIT}))
    cluster.set_foreign("pod", "big", taken or {})
    return gpu_shares.rates(layout, cluster.pool.hosts.values())


@pytest.fixture
def resources(tmp_path):
    def resources(text, found=None, owned=("H100",)):
        (tmp_path / "job.yaml").write_text(f"command: train\n{text}")
        job = Job(load(tmp_path).resource)
        status = JobStatus(shares=gpu_shares.shares(job, found or rates(BIG, SMALL), owned))
        given = sized(job.roles["worker"], status).main["resources"]
        return given["requests"]["cpu"], given["requests"]["memory"], given["limits"].get("memory")

    return resources


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gpus: 8", ("90000m", "921600Mi", "921600Mi")),
        ("gpus: 2", ("22500m", "230400Mi", "230400Mi")),
        ("gpus: 2\ncpus: 1", ("1", "230400Mi", "230400Mi")),
        ("gpus: 2\nmemory: 3Gi", ("22500m", "3Gi", "3Gi")),
        ("gpus: 2\nsku: T4", ("9000m", "46080Mi", "46080Mi")),
        ("gpus: 2\npriority: -1", ("9000m", "46080Mi", "46080Mi")),
        ("gpus: 0", ("1", "1Gi", None)),
        ("roles: {worker: {gpus: 8}, ps: {cpus: 30, memory: 100Gi}}", ("60000m", "819200Mi", "819200Mi")),
    ],
)
def test_a_task_gets_its_gpus_share_of_what_it_names_no_size_for(resources, text, expected):
    assert resources(text) == expected


def test_a_share_fits_beside_the_systems_pods_but_one_large_pod_cannot_shrink_it_to_nothing(resources):
    assert resources("gpus: 8", rates(BIG, taken={"cpu": 20 * UNIT}))[0] == "80000m"
    assert resources("gpus: 8", rates(BIG, taken={"cpu": 99 * UNIT}))[0] == "50000m"


def test_a_share_is_no_more_than_the_operator_has_given_a_gpu(resources):
    assert resources("gpus: 2", rates(BIG, H100=Sku(1, 4, 8 * GIB))) == ("8000m", "16384Mi", "16384Mi")
    assert resources("gpus: 2", rates(BIG, H100=Sku(1, 0.25, GIB // 4))) == ("500m", "512Mi", "512Mi")
