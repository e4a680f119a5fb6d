import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jobkit_ops.lab import teardown
from jobkit_ops.lab.layout import HOSTS, LAB, RUNC
from tests.support import PROJECT, eventually, refusal, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(420)]
LAB_COMMAND = [sys.executable, "-m", "jobkit_ops.lab"]
PAUSE = "registry.jobkit.internal:5000/platform/pause:3.10.1"


def test_a_job_moves_off_a_host_that_is_cut_off_and_the_old_task_is_fenced_first(lab):
    script = "while :; do echo attempt $JOBKIT_ATTEMPT | tee -a $JOBKIT_CHECKPOINT_DIR/writes; sleep 0.2; done"
    job = lab.submit("--no-code", "--gpus", "1", "--", "sh", "-c", script)
    lab.once_it_says(job, "attempt 1")
    host = lab.pods(job)[0]["spec"]["nodeName"]
    run(*RUNC, "exec", host, "iptables", "-I", "OUTPUT", "-p", "tcp", "--dport", "6443", "-j", "DROP")
    try:
        lab.once_it_says(job, "attempt 2", 10)
    finally:
        run(*RUNC, "exec", host, "iptables", "-D", "OUTPUT", "-p", "tcp", "--dport", "6443", "-j", "DROP")
    found = lab.client.get(job)
    assert (found.status.retries, found.status.attempts[0].reason) == (0, "NodeLost")
    assert "a newer attempt has taken over" in lab.log(job, attempt=1)
    writes = lab.jobkit("exec", job, "--", "sh", "-c", "cat $JOBKIT_CHECKPOINT_DIR/writes").stdout.splitlines()
    assert writes == sorted(writes)
    lab.admin("wait", "--for=condition=Ready", f"node/{host}", "--timeout=300s")


def test_a_gang_whose_status_was_taken_back_in_time_skips_the_attempts_that_its_volume_has_seen(lab):
    script = "echo ready; [ $JOBKIT_ATTEMPT -gt 2 ] || sleep 10000"
    job = lab.submit("--no-code", "--replicas", "2", "--cpus", "0.1", "--", "sh", "-c", script)
    for attempt in (1, 2):
        lab.jobkit("resume", job)
        lab.once_it_says(job, "ready", 2, attempt=attempt)
        lab.jobkit("halt", job)
    # As a restore of a backup from before the first attempt leaves it.
    back = ["--subresource=status", "--type=merge", "--patch", '{"status": {"attempt": 0, "attempts": []}}']
    lab.admin("--namespace", "user-demo", "patch", "trainingjob", job, *back)
    lab.jobkit("resume", job)
    status = lab.client.wait(job).status
    assert [attempt.reason for attempt in status.attempts] == ["Superseded", "Superseded", "Completed"]
    assert status.retries == 0


def test_a_failing_probe_is_named(lab, tmp_path):
    probe = {"exec": {"command": ["false"]}, "periodSeconds": 1, "failureThreshold": 1}
    template = {"spec": {"containers": [{"name": "main", "command": ["sleep", "10000"], "livenessProbe": probe}]}}
    (tmp_path / "job.yaml").write_text(json.dumps({"name": "unwell", "code": False, "template": template}))
    job = lab.submit(tmp_path)
    eventually(lambda: lab.client.get(job).status.reason == "Signalled", "the probe to stop the task", 120)
    assert "probe" in lab.jobkit("status", job).stdout


def test_lost_kubeadm_files_are_restored_under_a_running_job(lab):
    job = lab.submit("--no-code", "--replicas", "2", "--gpus", "4", "--", "sleep", "10000")
    lab.jobkit("wait", job, "--for", "running")
    lab.ssh("control1", "rm /etc/kubernetes/manifests/kube-scheduler.yaml /etc/kubernetes/admin.conf")
    lab.ssh("worker1", "rm /var/lib/kubelet/config.yaml")
    lab.site()
    assert not any(lab.site().changed.values())
    lab.jobkit("wait", lab.submit("--no-code", "--cpus", "0.1", "--", "true"))
    assert (lab.client.get(job).phase, lab.client.get(job).status.attempt) == ("Running", 1)


def test_removing_a_user_revokes_their_kubeconfig_and_keeps_their_data(lab, tmp_path):
    old = tmp_path / "old.kubeconfig"
    old.write_text((LAB / "users/guest.kubeconfig").read_text())
    lab.jobkit("--kubeconfig", old, "cp", "README.md", ":kept")
    lab.site("--tags", "users", cluster_users=[{"name": "demo"}])
    lab.site("--tags", "users", users_same_person="guest")
    eventually(lambda: lab.jobkit("--kubeconfig", old, "ls", check=False).returncode)
    assert "does not accept your kubeconfig" in refusal(lab.jobkit("--kubeconfig", old, "ls", check=False))
    assert "kept" in lab.jobkit("--kubeconfig", LAB / "users/guest.kubeconfig", "ls", ":").stdout


def test_plain_http_is_an_opt_in_that_can_be_taken_back(lab, tmp_path):
    def builds_and_runs(word):
        (tmp_path / "Dockerfile").write_text(f'FROM {PAUSE}\nENTRYPOINT ["/busybox", "echo", "{word}"]\n')
        lab.ssh("worker1", f"docker pull {PAUSE}")
        job = lab.submit(tmp_path)
        lab.jobkit("wait", job)
        return lab.log(job) == word

    lab.site(cluster_registry_plain_http=True)
    assert lab.client.cluster()["registry"]["url"].startswith("http://")
    assert builds_and_runs("plain")
    lab.site()
    assert json.loads(lab.ssh("worker1", "cat /etc/docker/daemon.json"))["insecure-registries"] == []
    assert builds_and_runs("secure")


def test_a_killed_lab_comes_back_with_its_jobs(lab):
    job = lab.submit("--no-code", "--gpus", "1", "--", "sh", "-c", "echo attempt $JOBKIT_ATTEMPT; sleep 10000")
    lab.once_it_says(job, "attempt 1")
    for pid in (teardown.switch_pid(), *(int((host.folder / "pid").read_text()) for host in HOSTS[1:])):
        os.kill(pid, signal.SIGKILL)
    run(*LAB_COMMAND, "up")
    lab.site()
    lab.once_it_says(job, "attempt 2")


def test_a_start_that_is_killed_half_way_is_recovered_and_down_leaves_nothing(running_lab):
    """Last, since it ends the lab."""
    run(*LAB_COMMAND, "down")
    machine = Path("/proc/self/mountinfo").read_text(), run("ip", "-brief", "address").stdout
    with subprocess.Popen([*LAB_COMMAND, "up"], cwd=PROJECT) as starting:
        eventually((HOSTS[0].folder / "pid").exists, pause=0.005)
        os.kill(teardown.switch_pid(), signal.SIGKILL)
        starting.kill()
    run(*LAB_COMMAND, "up")
    assert [running_lab.ssh(host.name, "hostname").strip() for host in HOSTS] == [host.name for host in HOSTS]
    pids = [teardown.switch_pid(), *(int((host.folder / "pid").read_text()) for host in HOSTS)]
    run(*LAB_COMMAND, "down")
    assert (teardown.cgroups(), LAB.exists(), any(map(teardown.start_time, pids))) == ([], False, False)
    assert (Path("/proc/self/mountinfo").read_text(), run("ip", "-brief", "address").stdout) == machine
