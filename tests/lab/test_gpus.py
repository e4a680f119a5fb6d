"""GPU hosts on the lab. Their GPUs, drivers and InfiniBand adapters are simulated."""

import json
import shlex

import pytest

from jobkit.client import Client
from jobkit.model import INFINIBAND
from jobkit_ops.cluster.doctor import gpus, kubernetes
from jobkit_ops.lab.layout import LAB
from tests.hardware import adapter
from tests.lab.operating import cluster
from tests.support import eventually, molecule

WORKERS = ("worker1", "worker2")
# /sys cannot be written, so a folder of links to its classes is laid over it.
OVER_SYSFS = """
mkdir /run/real-sys /dev/infiniband
mount --bind /sys /run/real-sys; mount --make-private /run/real-sys
mount -t tmpfs none /sys/class; ln -s /run/real-sys/class/* /sys/class/
"""
AS_IT_WAS = """
umount --lazy /sys/class /run/real-sys; rmdir /run/real-sys
rm -rf /dev/infiniband /etc/modules-load.d/jobkit-infiniband.conf
"""
USE_DEVICES = "id -u; grep CapEff /proc/self/status; for it in /dev/infiniband/*; do echo >$it && echo $it; done"


@pytest.mark.slow
@pytest.mark.timeout(2400)
def test_the_gpu_scenario(running_lab):
    molecule("gpus")


def nodes(lab):
    listed = json.loads(lab.admin("get", "nodes", *WORKERS, "--output=json"))["items"]
    return {node["metadata"]["name"]: node for node in listed}


def await_offers(lab, *wanted):
    def offering():
        return tuple(host for host, node in nodes(lab).items() if kubernetes.offers_infiniband(node))

    eventually(lambda: offering() == wanted, f"InfiniBand on {wanted}", 300, pause=1)


@pytest.fixture
def infiniband(lab):
    """Each worker has a card for InfiniBand and one for RoCE. Their devices have the numbers of /dev/null."""
    steps = [OVER_SYSFS]
    for name, text in (adapter(0) | adapter(1, "Ethernet")).items():
        make = f"mkdir -p $(dirname /{name}); printf {shlex.quote(text)} >/{name}"
        steps.append(f"mknod -m 666 /{name} c 1 3" if name.startswith("dev/") else make)
    try:
        for host in WORKERS:
            lab.ssh(host, "\n".join(["set -e", *steps]))
        yield
    finally:
        lab.run(
            "helm",
            f"--kubeconfig={LAB}/admin.kubeconfig",
            "-njobkit-system",
            "uninstall",
            "jobkit-infiniband",
            check=False,
        )
        lab.admin("label", "nodes", *WORKERS, f"{INFINIBAND}-")
        for host in WORKERS:
            lab.ssh(host, AS_IT_WAS, check=False)
        await_offers(lab)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_gang_can_open_its_hosts_infiniband_devices_without_root(lab, infiniband, tmp_path):
    def logs(replicas):
        template = {"spec": {"securityContext": {"runAsUser": 1000}, "containers": [{"name": "main"}]}}
        settings = {"replicas": replicas, "gpus": 3, "template": template, "command": f"{USE_DEVICES} || true"}
        (tmp_path / "job.yaml").write_text(json.dumps(settings))
        lab.jobkit("wait", job := lab.submit(tmp_path / "job.yaml", "--no-code"))
        return [lab.log(job, task=f"worker-{index}").split() for index in range(replicas)]

    lab.site("--tags=infiniband")
    await_offers(lab, *WORKERS)
    opened = ["1000", "CapEff:", "0" * 16, "/dev/infiniband/rdma_cm", "/dev/infiniband/uverbs0"]
    assert logs(2) == [opened, opened]
    assert "/dev/infiniband/uverbs0" not in logs(1)[0]

    lab.ssh("worker1", "systemctl restart kubelet")
    lab.ssh("worker2", "echo '1: DOWN' >/sys/class/infiniband/mlx5_0/ports/1/state")
    await_offers(lab, "worker1")
    found = json.loads(cluster("doctor", "--no-gang", "--output=json", check=False).stdout)["findings"]
    assert [(it["level"], it["hosts"]) for it in found if it["check"] == "infiniband"] == [("warning", ["worker2"])]
    assert all("/dev/infiniband/uverbs0" not in log for log in logs(2))
    lab.ssh("worker2", "echo '4: ACTIVE' >/sys/class/infiniband/mlx5_0/ports/1/state")
    await_offers(lab, *WORKERS)
    assert logs(2) == [opened, opened]

    lab.site("--tags=infiniband", "--limit=worker2", infiniband_enabled=False)
    await_offers(lab, "worker1")


@pytest.mark.slow
def test_the_doctors_jobs_run_on_cpus_beside_a_borrower_and_leave_it_alone(lab):
    job = lab.submit(
        "--no-code", "--opportunistic", "--replicas=2", "--gpus=3", "--cpus=0.1", "--memory=64Mi", "--", "sleep", "9999"
    )
    lab.jobkit("wait", job, "--for", "running")
    before = [it.name for it in lab.client.jobs()]
    sums, busy, reduced = gpus.examine(Client(str(LAB / "admin.kubeconfig"), "user-demo"), nodes(lab), device="cpu")
    assert (sums.level, sums.message) == ("ok", "Each of 2 GPUs got a sum right.")
    assert (busy.level, busy.hosts) == ("warning", list(WORKERS)) and busy.message.startswith("3 of its GPUs were not")
    assert (reduced.level, reduced.hosts) == ("ok", list(WORKERS)) and "GB/s" in reduced.message
    assert (lab.client.get(job).phase, lab.client.get(job).status.attempt) == ("Running", 1)
    assert [it.name for it in lab.client.jobs()] == before
