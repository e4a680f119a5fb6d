"""site.yml on a cluster that is already installed."""

import os
import re
import shutil

import pytest

from tests.support import PROJECT

TICKING = ["--no-code", "--replicas", "2", "--gpus", "4", "--", "sh", "-c", "echo up; sleep 10000"]
UNCHANGED = {"control1": 0, "worker1": 0, "worker2": 0}


@pytest.fixture
def patient(lab):
    """Settings with which a stopped kubelet is not taken for a lost host, however long site.yml takes to reach it."""
    yield {"scheduler_node_lost_seconds": 3600}
    lab.site("--tags", "scheduler")


@pytest.mark.slow
def test_a_rerun_changes_nothing_repairs_damage_and_leaves_a_running_job_alone(lab, patient):
    job = lab.submit(*TICKING)
    lab.jobkit("wait", job, "--for", "running")
    before = lab.containers(job)
    assert lab.site().changed == UNCHANGED

    lab.site("--tags", "scheduler", **patient)
    deleted = {
        "worker1": "/etc/containerd/config.toml /etc/cni/net.d/10-jobkit.conflist",
        "worker2": "/etc/docker/daemon.json /etc/kubernetes/kubelet.conf.d/50-jobkit.conf",
        "control1": "/etc/docker/registry/config.yml",
    }
    contents = {host: lab.ssh(host, f"cat {files}; rm {files}") for host, files in deleted.items()}
    lab.ssh("control1", "systemctl stop docker-registry")
    lab.ssh("worker1", "systemctl stop kubelet docker.socket docker; ip route flush root 10.244.0.0/16 via 10.213.0.10")
    lab.admin("--namespace", "jobkit-system", "delete", "deployment", "jobkit-provisioner")
    assert all(lab.site(**patient).changed.values())

    assert {host: lab.ssh(host, f"cat {files}") for host, files in deleted.items()} == contents
    assert lab.ssh("control1", "systemctl is-active docker-registry") == "active\n"
    assert lab.ssh("worker1", "systemctl is-active kubelet docker") == "active\nactive\n"
    assert "via 10.213.0.10" in lab.ssh("worker1", "ip route")
    assert "1/1" in lab.admin("--namespace", "jobkit-system", "get", "deployment", "jobkit-provisioner")
    assert (lab.client.get(job).phase, lab.client.get(job).status.attempt) == ("Running", 1)
    assert lab.containers(job) == before


def test_preflight_reports_every_problem_on_every_host_and_changes_nothing(lab, tmp_path):
    bundle = shutil.copytree(PROJECT / ".bundle", tmp_path / "bundle", copy_function=os.symlink)
    (bundle / "bin/kubelet").unlink()
    (bundle / "bin/kubelet").write_text("cut short")
    (bundle / ".verified.json").unlink()
    proxy = "/etc/systemd/system/docker.service.d/proxy.conf"
    settings = '[Service]\nEnvironment="HTTPS_PROXY=http://127.0.0.1:9" "NO_PROXY=localhost, example"\n'
    lab.ssh("worker1", f"mkdir -p $(dirname {proxy}) && cat >{proxy}", stdin=settings)
    try:
        result = lab.site(
            check=False,
            cluster_bundle_dir=str(bundle),
            cluster_service_subnet="10.213.0.0/16",
            cluster_shared_mount="/srv",
            cluster_registry_token_port=22,
            preflight_free_gb=1,
            scheduler_keep_jobs_days="30d",
            scheduler_log_limit_mib="{{ storage_defines_this }}",
        )
    finally:
        lab.ssh("worker1", f"rm {proxy}")
    report = " ".join(result.stdout.split())
    assert (result.returncode != 0, result.changed) == (True, UNCHANGED)
    assert "bin/kubelet is damaged" in report
    assert "Did you mean preflight_free_gib?" in report
    assert "scheduler_keep_jobs_days is '30d'" in report
    assert "Port 22 is taken by sshd" in report
    advice = re.findall(r"host (\w+):(?:(?!host \w+:).)*Add registry.jobkit.internal to its no_proxy", report)
    assert set(advice) == {"worker1"}
    for host in UNCHANGED:
        assert f"host {host}: - Nothing is mounted at /srv" in report
    assert "overlaps its route to 10.213.0.0/24" in report
