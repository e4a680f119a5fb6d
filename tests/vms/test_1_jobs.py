import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import PROGRAMS
from tests.vm import CLUSTER
from tests.vms.training import SHARDS, Training

GREEDY_CHILD = """
import subprocess, sys
child = subprocess.run([sys.executable, "-c", "kept = b'x' * 2**29"])
print("the child ended with", child.returncode)
sys.exit(int(sys.argv[1]))
"""


def test_the_hosts_are_as_real_servers_are(user):
    for host in CLUSTER.machines:
        assert CLUSTER.ssh(host, "stat --file-system --format=%T /sys/fs/cgroup") == "cgroup2fs\n"
    assert CLUSTER.ssh("gpu1", "findmnt --noheadings --output FSTYPE /mnt/shared") == "nfs4\n"
    assert "/swap" in CLUSTER.ssh("gpu1", "cat /proc/swaps")


def test_a_task_is_confined_and_has_the_limits_that_training_needs(user, tmp_path):
    show = "cat /proc/self/attr/current; ulimit -l; ulimit -n; cat /sys/fs/cgroup/memory.swap.max"
    job = user.start(tmp_path, show, ["gpu1"])
    user.until(job, lambda found: found.phase == "Succeeded", "success")
    profile, locked_memory, open_files, swap = user.log(job).splitlines()[-4:]
    assert profile == "cri-containerd.apparmor.d (enforce)"
    assert (locked_memory, swap) == ("unlimited", "0")
    assert 65536 <= int(open_files) <= 2**20


def test_the_agent_runs_with_its_default_privileges_and_reads_a_tasks_memory(user, tmp_path):
    user.admin("--namespace=jobkit-system", "rollout", "status", "daemonset/jobkit-agent")
    (tmp_path / "hold.py").write_text("import time\nkept = b'x' * 2**26\ntime.sleep(10**6)\n")
    job = user.start(tmp_path, "python hold.py", ["gpu1"])

    def shows_the_memory(_):
        figures = json.loads(user.jobkit("stats", job, "-o", "json", check=False).stdout or "{}")
        return any(2**26 < (task["memoryBytes"] or 0) < 300 * 2**20 for task in figures.get("tasks", []))

    user.until(job, shows_the_memory, "the task's memory to show")


@pytest.mark.parametrize("hosts", [("gpu1", "head"), ("head", "gpu1")], ids="-".join)
def test_a_gang_across_the_storage_host_and_its_client_halts_and_resumes(user, tmp_path, hosts):
    training = Training(user, tmp_path, hosts)
    assert training.steps_on() == 1
    assert training.numbers("shards", 1) == [[SHARDS]] * 2
    user.jobkit("halt", training.name)
    last = training.last_step(1)
    assert training.numbers("stopped after", 1) == [[last]] * 2
    user.jobkit("resume", training.name)
    assert training.goes_on(1, last) == last
    training.finish()


@pytest.mark.parametrize("hosts", [("gpu1", "head"), ("head", "gpu1")], ids="-".join)
def test_a_lock_holds_between_the_storage_host_and_its_client(user, tmp_path, hosts):
    shutil.copy(Path(__file__).with_name("locking.py"), tmp_path)
    job = user.start(tmp_path, "python locking.py", hosts, retries=0)
    user.until(job, lambda found: found.phase == "Succeeded", "both ranks to have had the lock")


@pytest.mark.parametrize(("reader", "writer"), [("gpu1", "head"), ("head", "gpu1")])
def test_follow_and_cp_see_what_was_just_written(user, tmp_path, request, reader, writer):
    """The file service reads over NFS too, wherever the control host is not the storage host."""
    request.addfinalizer(lambda: user.serve_files_from("head"))
    user.serve_files_from(reader)
    script = (
        'cd "$JOBKIT_OUTPUT_DIR"; echo ready; for n in 1 2; do '
        "until [ -e go-$n ]; do sleep 0.2; done; echo result $n >>result; echo wrote $n; done"
    )
    job = user.start(tmp_path, script, [writer])
    command = [PROGRAMS / "jobkit", "--kubeconfig", user.kubeconfig, "logs", job, "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        assert any(line.endswith("ready\n") for line in follower.stdout)
        assert user.jobkit("cp", f"{job}:output/result", tmp_path / "copy", check=False).returncode
        for number in (1, 2):
            (tmp_path / "go").touch()
            user.jobkit("cp", tmp_path / "go", f"{job}:output/go-{number}")
            assert any(line.endswith(f"wrote {number}\n") for line in follower.stdout)
            user.jobkit("cp", f"{job}:output/result", tmp_path / "copy")
            assert re.findall(r"\d", (tmp_path / "copy").read_text()) == ["1", "2"][:number]
    assert follower.returncode == 0


@pytest.mark.parametrize(("code", "phase", "reason"), [(0, "Succeeded", "Completed"), (1, "Failed", "OutOfMemory")])
def test_a_child_that_runs_out_of_memory_dies_alone(user, tmp_path, code, phase, reason):
    (tmp_path / "greedy.py").write_text(GREEDY_CHILD)
    name = user.start(tmp_path, f"python greedy.py {code}", ["gpu1"], retries=0)
    job = user.until(name, lambda found: found.finished, "its end")
    assert "the child ended with -9" in user.log(name)
    assert (job.phase, job.status.reason) == (phase, reason)
