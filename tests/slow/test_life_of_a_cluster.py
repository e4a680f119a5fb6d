"""One cluster from its first server to its reset and a new install. Each test goes on from the one before it.

It replaces any lab that is up, and leaves none. The hosts are Debian 12 and 13, reached as a user with sudo.
"""

import json
import re
import shutil
import sys
import time
from functools import partial

import pytest
import yaml

from jobkit_ops.lab import control
from jobkit_ops.lab.layout import ALL_HOSTS, HOSTS, LAB, SHARED, SSH_CONFIG, SUDO_USER
from tests.lab import operating
from tests.lab.shell import Lab
from tests.support import PROJECT, eventually, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
INVENTORY = LAB / "inventory"
BUNDLES = {version: PROJECT / f"build/bundle-{version}" for version in ("1.33", "1.34")}
CONTROL, WORKER1, WORKER2 = HOSTS
STEPS = 800
# The example, two seconds to the step until the test creates the file `hurry`.
TRAIN = f"""
import os, runpy, sys, time
sleep = time.sleep
time.sleep = lambda seconds: os.path.exists(os.environ["JOBKIT_VOLUME"] + "/hurry") or sleep(seconds)
sys.argv += "--steps {STEPS} --step-seconds 2 --log-every 1 --save-every 100000".split()
runpy.run_path("train.py", run_name="__main__")
"""
cluster = partial(operating.cluster, inventory=INVENTORY)
faults = partial(operating.faults, inventory=INVENTORY)


@pytest.fixture(autouse=True)
def in_order(request, lab_is_ours):
    earlier = [item for item in request.session.items if item.module is request.module and item is not request.node]
    if any(getattr(item, "broke_the_story", False) for item in earlier):
        pytest.skip("an earlier step has failed")
    failures = request.session.testsfailed
    yield
    request.node.broke_the_story = request.session.testsfailed > failures


@pytest.fixture
def timed(capsys):
    """Runs a command, and prints its time for the reader. No test depends on it."""

    def timed(*words):
        began = time.monotonic()
        result = cluster(*words)
        with capsys.disabled():
            print(f"\njobkit cluster {' '.join(words)}: {time.monotonic() - began:.0f} s")
        return result

    return timed


def use_bundle(version):
    (INVENTORY / "group_vars/all/site.yml").write_text(f"cluster_bundle_dir: {BUNDLES[version]}\n")


def list_users(*names):
    users = [{"name": name} for name in names]
    (INVENTORY / "group_vars/all/users.yml").write_text(yaml.safe_dump({"cluster_users": users}))


def list_workers(*names):
    groups = {"control": [CONTROL.name], "workers": names}
    hosts = {
        group: {"hosts": {name: {"cluster_address": ALL_HOSTS[name].address} for name in members}}
        for group, members in groups.items()
    }
    (INVENTORY / "hosts.yml").write_text(yaml.safe_dump(hosts))


def nodes(lab):
    return {node["metadata"]["name"]: node for node in json.loads(lab.admin("get", "nodes", "-o", "json"))["items"]}


def trains_on(lab):
    """The hosts of the training job, once it has made a step in its present attempt."""

    def stepping():
        job = lab.client.get("train")
        assert not job.finished, job.status
        return job.phase == "Running" and "loss" in lab.log("train", attempt=job.status.attempt)

    eventually(stepping, "the job to train", 300, pause=1)
    return {pod["spec"]["nodeName"] for pod in lab.pods("train")}


def attempt_of(lab, job):
    return lab.client.get(job).status.attempt


def test_a_single_debian_12_server_is_installed_through_sudo(timed):
    for version, folder in BUNDLES.items():
        systems = ["--os", "debian-12", "--os", "debian-13"]
        run(sys.executable, "-m", "jobkit_ops.bundle", "build", "--kubernetes", version, *systems, "--folder", folder)
    control.down()
    control.up()
    control.destroy([CONTROL, WORKER2])
    control.start([CONTROL, WORKER2], "debian-12")

    settings = yaml.safe_load((PROJECT / "inventories/lab/group_vars/all.yml").read_text())
    # The standard lab's users, groups and virtual clusters are not this one's.
    settings = {name: value for name, value in settings.items() if not re.search("become|users|virtual", name)}
    settings |= {"ansible_user": SUDO_USER, "simulated_gpus_count": 4}
    (INVENTORY / "group_vars/all").mkdir(parents=True)
    (INVENTORY / "group_vars/all/lab.yml").write_text(yaml.safe_dump(settings))
    list_users("demo")
    list_workers("control1")
    use_bundle("1.33")

    assert "would be made" in cluster("up", "--check").stderr
    assert run("ssh", "-F", SSH_CONFIG, "control1", "ls /etc/jobkit /var/lib/jobkit", check=False).stdout == ""
    timed("up")
    lab = Lab()
    assert "bookworm" in nodes(lab)["control1"]["status"]["nodeInfo"]["osImage"]
    assert f"{SUDO_USER} :" in lab.ssh("control1", "journalctl --identifier sudo --output cat")
    assert re.search(r"^ok +gang +control1: ", cluster("doctor").stdout, re.M)
    assert "Nothing to change" in cluster("up", "--check").stderr


def test_a_control_host_that_becomes_a_worker_is_opened_to_jobs():
    lab = Lab()
    lab.admin("taint", "node", "control1", "node-role.kubernetes.io/control-plane:NoSchedule")
    assert "run site.yml" in cluster("add-node", "control1", check=False).stderr
    cluster("up", "--tags", "kubernetes_control")
    assert not nodes(lab)["control1"]["spec"].get("taints")


def test_a_node_is_added_while_a_job_trains(timed):
    lab = Lab()
    assert "Add worker1 to the inventory" in cluster("add-node", "worker1", check=False).stderr
    list_workers("control1", "worker1")
    timed("add-node", "worker1")
    lab.submit("examples/ddp", "--name", "train", "--cpus", "0.5", "--", "python", "-c", TRAIN)
    assert trains_on(lab) == {"control1", "worker1"}

    list_workers("control1", "worker1", "worker2")
    timed("add-node", "worker2")
    assert nodes(lab)["worker2"]["status"]["allocatable"]["nvidia.com/gpu"] == "4"
    assert attempt_of(lab, "train") == 1


def test_a_drained_nodes_job_saves_and_resumes_elsewhere(timed):
    lab = Lab()
    assert "no node worker9" in cluster("drain", "worker1", "worker9", check=False).stderr
    assert not nodes(lab)["worker1"]["spec"].get("unschedulable")
    timed("drain", "worker1")
    assert trains_on(lab) == {"control1", "worker2"}
    assert lab.log("train", attempt=1).count("saved step") == 2


def test_1_33_is_upgraded_to_1_34_and_the_job_finishes(timed):
    def versions():
        return {node["status"]["nodeInfo"]["kubeletVersion"][:5] for node in nodes(lab).values()}

    lab = Lab()
    use_bundle("1.34")
    assert "upgrade.yml" in cluster("up", "--limit", "worker1", "--tags", "kubernetes_node", check=False).stderr
    assert cluster("upgrade", "--check").stdout.count("goes from v1.33") == 4
    assert versions() == {"v1.33"}

    timed("upgrade")
    assert versions() == {"v1.34"}
    assert "v1.34" in (max(SHARED.glob("jobkit-backups/*Z")) / "manifest.json").read_text()
    images = lab.admin("--namespace", "kube-system", "get", "pods", "-o", "jsonpath={..spec.containers[*].image}")
    assert "kube-apiserver:v1.34" in images and "v1.33" not in images
    assert [name for name, node in nodes(lab).items() if node["spec"].get("unschedulable")] == ["worker1"]
    cluster("undrain", "worker1")

    trains_on(lab)
    lab.jobkit("cp", "README.md", ":hurry")
    lab.jobkit("wait", "train")
    assert lab.client.get("train").status.retries == 0
    for task in ("worker-0", "worker-1"):
        steps = re.findall(r"^step (\d+) ", lab.log("train", task=task), re.M)
        assert list(map(int, steps)) == list(range(1, STEPS + 1))


def test_a_destroyed_control_host_is_restored_and_a_halted_job_resumes(timed, tmp_path):
    lab = Lab()
    project, docker = operating.project_with_image(tmp_path / "halted", "own image"), WORKER1.folder / "docker.sock"
    lab.run("env", f"DOCKER_HOST=unix://{docker}", "jobkit", "submit", project, "--gpus", "1")
    lab.once_it_says("halted", "own image in attempt 1")
    lab.jobkit("halt", "halted")
    image = lab.client.get("halted").status.images["worker"].image
    kubeconfig = (LAB / "users/demo.kubeconfig").read_text()
    password = lab.ssh("control1", "cat /etc/jobkit/registry/accounts/demo")
    assert "jobkit-backup.service" in lab.ssh("control1", "systemctl list-timers")
    lab.ssh("control1", "systemctl start jobkit-backup.service")

    control.destroy([CONTROL])
    shutil.rmtree(SHARED / "jobkit-backups")  # They go with a control host that is also the file server.
    control.start([CONTROL], "debian-13")
    assert "jobkit cluster restore" in " ".join(cluster("up", check=False).stderr.split())
    timed("restore", "--yes")

    assert (LAB / "users/demo.kubeconfig").read_text() == kubeconfig
    assert [(job.name, job.phase) for job in lab.client.jobs()] == [("train", "Succeeded"), ("halted", "Halted")]
    login = f"docker --config /tmp/demo login --username demo --password-stdin {operating.DEMO_IMAGES}"
    lab.ssh("worker2", f"{login} && docker --config /tmp/demo pull {image}", stdin=password)
    lab.jobkit("resume", "halted")
    lab.once_it_says("halted", "own image in attempt 2")


def test_after_every_host_has_restarted_the_cluster_comes_back_unaided():
    lab = Lab()
    control.stop(list(HOSTS))
    control.start(list(HOSTS))
    eventually(lambda: "attempt 3" in lab.jobkit("logs", "halted", check=False).stdout, "the job to run", 400, pause=2)
    eventually(lambda: not faults(), "the doctor to find no fault", 300, pause=2)


def test_a_live_cluster_is_taken_back_to_a_backup_that_lacks_one_of_its_nodes(timed):
    lab = Lab()
    lab.admin("delete", "node", "worker2")
    cluster("backup")
    lab.submit("--no-code", "--name", "later", "--cpus", "0.1", "--", "true")
    list_users("demo", "late")
    cluster("up", "--tags", "users", "--limit", "control")
    Lab("late").jobkit("cp", "README.md", ":diary")
    assert "late gets their files back" in timed("restore", "--yes").stdout
    assert "diary" in Lab("late").jobkit("ls", ":").stdout
    assert [job.name for job in lab.client.jobs()] == ["train", "halted"]
    assert "db" in lab.ssh("control1", "ls /var/lib/jobkit/replaced-*/etcd-member/snap")
    assert nodes(lab)["worker2"]["status"]["allocatable"]["nvidia.com/gpu"] == "4"
    eventually(lambda: not faults(), "the doctor to find no fault", 300, pause=2)


def test_another_clusters_host_is_neither_taken_over_nor_wiped():
    lab, authority = Lab(), "/etc/kubernetes/pki/ca.crt"
    lab.ssh("worker2", f"cp {authority} /root/ours.crt && echo theirs >>{authority}")
    try:
        for command in (["up"], ["reset", "--yes", "--limit", "worker2"], ["remove-node", "worker2"]):
            assert "another certificate authority" in " ".join(cluster(*command, check=False).stderr.split())
    finally:
        lab.ssh("worker2", f"cp /root/ours.crt {authority}")
    cluster("undrain", "worker2")


def test_a_removed_node_hands_its_job_on_and_keeps_nothing_of_the_cluster(timed):
    lab = Lab()
    cluster("drain", "control1")
    eventually(lambda: lab.client.get("halted").phase == "Running", "the job to run")
    (host,) = {pod["spec"]["nodeName"] for pod in lab.pods("halted")}
    attempt = attempt_of(lab, "halted")
    assert "is the control host" in cluster("remove-node", "control1", check=False).stderr

    timed("remove-node", host)
    assert host not in nodes(lab)
    lab.once_it_says("halted", f"own image in attempt {attempt + 1}")
    assert leftovers(lab, host) == ""


def leftovers(lab, host):
    files = "ls -d /etc/kubernetes /etc/jobkit /var/lib/etcd/member /sys/class/net/cni0"
    rules = "(ip route; iptables-save; cat /etc/hosts) | grep -i -e KUBE- -e 10.244. -e jobkit"
    return lab.ssh(host, f"{files}; {rules}; ctr --namespace k8s.io tasks list --quiet", check=False)


def test_a_reset_asks_first_and_keeps_users_data(timed):
    lab = Lab()
    (model,) = SHARED.glob("jobkit-volumes/*/jobs/train-*/output/model.pt")
    trained, backups = model.read_bytes(), set(SHARED.glob("jobkit-backups/*Z"))
    assert "add --yes" in cluster("reset", check=False).stderr
    unasked = lab.run("ansible-playbook", "-i", INVENTORY, "playbooks/reset.yml", check=False)
    assert unasked.returncode and "Nothing was changed" in unasked.stdout
    away = (SHARED / "jobkit-backups").rename(SHARED / "away")
    assert "reset_without_backup" in cluster("reset", "--yes", check=False).stderr
    away.rename(SHARED / "jobkit-backups")
    assert lab.client.get("halted").phase == "Running"

    timed("reset", "--yes")
    assert [leftovers(lab, host.name) for host in HOSTS] == ["", "", ""]
    assert model.read_bytes() == trained
    assert len(set(SHARED.glob("jobkit-backups/*Z")) - backups) == 1
    assert "halted" in lab.ssh("control1", "ls /var/lib/docker-registry/docker/registry/v2/repositories/users/demo")


def test_a_new_install_asks_whose_the_old_folders_are_and_keeps_the_old_backups():
    old, folders = set(SHARED.glob("jobkit-backups/*Z")), set(SHARED.glob("jobkit-volumes/user-*"))
    list_workers("control1")
    asked = cluster("up", "-e", "maintenance_backups_kept=1", check=False)
    assert asked.returncode and "jobkit cluster reuse-name demo late --same-person" in " ".join(asked.stderr.split())
    assert not (LAB / "users/demo.kubeconfig").exists()
    assert set(SHARED.glob("jobkit-volumes/user-*")) == folders
    # No one is admitted and no image was pushed, so this install has made no account at all.
    assert run("ssh", "-F", SSH_CONFIG, "control1", "ls /etc/jobkit/registry/accounts").stdout == ""

    cluster("reuse-name", "demo", "--same-person", check=False)  # It goes on to ask about the other name.
    cluster("reuse-name", "late", "--new-person")
    assert "hurry" in Lab().jobkit("ls", ":").stdout
    assert "diary" not in Lab("late").jobkit("ls", ":").stdout
    assert list(SHARED.glob("jobkit-volumes/user-late-*/diary"))

    for _ in range(2):
        cluster("backup")
    kept = set(SHARED.glob("jobkit-backups/*Z"))
    assert old < kept and len(kept - old) == 1
    assert Lab().ssh("control1", "jobkit-maintenance list-backups").count("another cluster's") == len(old)
