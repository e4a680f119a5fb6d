"""What an operator does to a cluster that stays as it is. tests/slow has what changes its hosts."""

import json
import re
import shutil
import stat

import pytest

from jobkit_ops.lab.layout import LAB
from tests.lab.operating import DEMO_IMAGES, PAUSE, cluster, faults, make_expire, project_with_image
from tests.support import PROJECT, eventually

REGISTRY_CERTIFICATE = "/etc/jobkit/registry/tls.crt"


def set_gpus(lab, node, count):
    amount = {"nvidia.com/gpu": str(count)}
    patch = json.dumps({"status": {"capacity": amount, "allocatable": amount}})
    lab.admin("patch", "node", node, "--subresource=status", "--patch", patch)


@pytest.mark.slow
def test_the_doctor_finds_four_faults_and_its_fixes_mend_them(lab):
    try:
        make_expire(lab, REGISTRY_CERTIFICATE, "/etc/jobkit/pki/ca", days=3)
        lab.ssh("control1", "systemctl stop docker-registry")
        set_gpus(lab, "worker1", 0)
        lab.ssh("worker2", "mkdir -p /run/shared && mount --bind /mnt/shared /run/shared && umount /mnt/shared")
        found = faults()
    finally:
        lab.ssh("worker2", "mountpoint /mnt/shared || mount --bind /run/shared /mnt/shared; umount /run/shared || true")
        cluster("renew-certificates")
        cluster("up", "--tags", "registry,simulated_gpus")
    expected = {
        "registry": (["control1"], "docker-registry is stopped", "up --tags registry"),
        "shared-mount": (["worker2"], "/mnt/shared is lost", "mount /mnt/shared"),
        "certificates": (["control1"], "tls.crt expires in 3 day", "renew-certificates"),
        "gpus": (["worker1"], "advertises 0 of its 4 simulated GPUs", "up --tags simulated_gpus"),
    }
    assert [fault["check"] for fault in found] == list(expected)
    for fault, (hosts, message, fix) in zip(found, expected.values(), strict=True):
        assert (fault["hosts"], message in fault["message"], fix in fault["fix"]) == (hosts, True, True), fault

    report = cluster("doctor").stdout
    # The hosts' disk is this machine's, which may well be that full.
    disk = shutil.disk_usage(LAB)
    for verdict in re.findall(r"^(\w+ +hosts .*)", report, re.M) or [report]:
        assert verdict.startswith("ok ") or ("GiB free" in verdict and disk.free < 0.16 * disk.total), report
    for check in ("registry", "dns", "shared-mount", "certificates", "nodes", "gpus", "storage", "releases"):
        assert re.search(rf"^ok +{check} ", report, re.M), report
    assert re.search(r"^ok +gang +worker1, worker2: ", report, re.M), report
    assert not [job for job in lab.client.jobs() if job.name.startswith("doctor")]


@pytest.mark.slow
def test_the_clean_up_spares_a_halted_jobs_image_even_after_its_tag_has_moved(lab, tmp_path):
    def push(word, tag):
        folder = project_with_image(tmp_path / word, word)
        lab.run("docker", "build", "--tag", f"{DEMO_IMAGES}/model:{tag}", folder)
        login = f"--username demo --password-stdin {DEMO_IMAGES} </etc/jobkit/registry/accounts/demo"
        docker = "docker --config /tmp/demo"
        lab.ssh("control1", f"{docker} login {login} && {docker} push {DEMO_IMAGES}/model:{tag}")

    push("halted", "latest")
    job = lab.submit("--no-code", "--gpus", "1", "--image", f"{DEMO_IMAGES}/model:latest")
    lab.once_it_says(job, "halted in attempt 1")
    lab.jobkit("halt", job)
    push("abandoned", "latest")
    push("current", "latest")
    removed_job = lab.submit(project_with_image(tmp_path / "removed", "removed"))
    lab.jobkit("rm", "--force", "--purge", removed_job)

    assert "no image to remove" in cluster("clean-registry").stdout
    rehearsal = cluster("clean-registry", "--keep-days", "0", "--check").stdout
    report = cluster("clean-registry", "--keep-days", "0").stdout
    assert report.startswith("Freed") and report.splitlines()[1:] == rehearsal.splitlines()[1:]
    assert (report.count("users/demo/model"), report.count("users/demo/removed:")) == (1, 1)

    for worker in ("worker1", "worker2"):  # so that the job has to pull its image again
        ctr = "ctr --namespace k8s.io images"
        lab.ssh(worker, f"{ctr} list | awk '/users.demo.model/ {{print $3}}' | sort -u >/tmp/digests")
        lab.ssh(worker, f"{ctr} list | grep -F -f /tmp/digests | cut -d' ' -f1 | xargs -r {ctr} remove --sync")
    lab.jobkit("resume", job)
    lab.once_it_says(job, "halted in attempt 2")
    current = lab.submit("--no-code", "--image", f"{DEMO_IMAGES}/model:latest")
    lab.once_it_says(current, "current in attempt 1")
    lab.ssh("worker1", f"docker pull {PAUSE}")


@pytest.mark.slow
def test_the_timer_renews_certificates_that_expire_soon_under_a_running_job(lab):
    def served(port):
        fetch = f"openssl s_client -connect 127.0.0.1:{port} </dev/null 2>/dev/null"
        return lab.ssh("control1", f"{fetch} | openssl x509 -noout -checkend {300 * 86400} -serial", check=False)

    job = lab.submit("--no-code", "--gpus", "1", "--", "sleep", "10000")
    lab.jobkit("wait", job, "--for", "running")
    before = {port: served(port).splitlines()[0] for port in (6443, 5000, 5001)}
    assert "renewed" not in cluster("renew-certificates").stdout

    make_expire(lab, "/etc/kubernetes/pki/apiserver-kubelet-client.crt", "/etc/kubernetes/pki/ca", days=3)
    make_expire(lab, REGISTRY_CERTIFICATE, "/etc/jobkit/pki/ca", days=3)
    assert "jobkit-renew-certificates.service" in lab.ssh("control1", "systemctl list-timers")
    lab.ssh("control1", "systemctl start jobkit-renew-certificates.service")

    for port, old_serial in before.items():
        now = eventually(lambda port=port: served(port))
        assert "will not expire" in now and old_serial not in now
    eventually(lambda: not faults("--no-gang"), "the doctor to find no fault", pause=2)
    assert lab.jobkit("exec", job, "--", "echo", "reached").stdout == "reached\n"
    assert (lab.client.get(job).phase, lab.client.get(job).status.attempt) == ("Running", 1)
    old_kubeconfig = (LAB / "admin.kubeconfig").read_text()
    cluster("renew-certificates")
    assert (LAB / "admin.kubeconfig").read_text() != old_kubeconfig


@pytest.mark.slow
def test_check_limit_and_tags_do_only_what_they_say_and_logs_hold_no_secret(lab):
    def present():
        return [lab.ssh(host, f"ls {settings}", check=False) != "" for host in ("worker1", "worker2")]

    settings = "/etc/kubernetes/kubelet.conf.d/50-jobkit.conf"
    for host in ("worker1", "worker2"):
        lab.ssh(host, f"rm {settings}")
    assert "2 change(s) would be made on 2 host(s)" in cluster("up", "--check").stderr
    cluster("up", "--tags", "docker")
    assert present() == [False, False]
    cluster("up", "--limit", "worker1")
    assert present() == [True, False]
    cluster("up", "--tags", "kubernetes_node,kubernetes_control,users")
    assert present() == [True, True]

    secrets = [
        lab.ssh("control1", "cat /etc/jobkit/registry/accounts/demo"),
        re.search(r"token: (\S+)", (LAB / "users/demo.kubeconfig").read_text())[1],
        re.search(r"client-key-data: (\S+)", (LAB / "admin.kubeconfig").read_text())[1],
    ]
    logs = list((PROJECT / "inventories/lab/.logs").glob("*.log"))
    assert any("users : " in log.read_text() for log in logs)
    for log in logs:
        assert stat.S_IMODE(log.stat().st_mode) == 0o600
        assert not any(secret in log.read_text() for secret in secrets)
