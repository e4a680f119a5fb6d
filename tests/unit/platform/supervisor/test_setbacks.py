"""Faults that are not the program's: a volume that hangs or is full, a host that shuts down, a child that is killed."""

import os
import signal
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest
import urllib3

from jobkit_platform.supervisor import memory
from jobkit_platform.supervisor.gauges import answer_probes
from tests.support import cannot_run, eventually

SMALL_DISK = "mkdir job; mount -t tmpfs -o size=1m small job"
# A quota is simulated as XFS shows it: a small folder, whose only file tells of the whole disk.
QUOTA = (
    "mkdir {0}; mount -t tmpfs -o size=1m small {0}; mkdir {0}/output; touch {0}/file; mount --bind train.py {0}/file"
)
OWN_QUOTA = QUOTA.format("job")
FILL = "cat /dev/zero >job/output/filler 2>/dev/null"
TORCH = "RuntimeError: [enforce fail at inline_container.cc:603] . unexpected pos 704 vs 598"
# The folder hangs, as a hard mount does, until the file `back` appears. Its FUSE server never answers.
HANG = """
import ctypes, os, sys, time
libc, server = ctypes.CDLL(None), os.open("/dev/fuse", os.O_RDWR)
print("training", flush=True)
while not os.path.exists("away"):
    time.sleep(0.01)
assert not libc.mount(b"hanging", b"job", b"fuse", 0, b"fd=%d,rootmode=40000,user_id=0,group_id=0" % server)
while not os.path.exists("back"):
    time.sleep(0.01)
assert not libc.umount2(os.path.abspath("job").encode(), 2)
os.close(server)
while not os.path.exists("fail"):
    time.sleep(0.01)
sys.exit("a collective timed out")
"""


def setback(task):
    task.exit_code()
    assert task.report["stopped"]
    return task.report["setback"], task.report["fenced"]


def test_a_hang_shows_in_the_probe_and_a_failure_just_after_it_is_not_the_programs(start, tmp_path):
    if not os.access("/dev/fuse", os.W_OK):
        cannot_run("this machine has no FUSE")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def probe():
        return urllib3.request("GET", f"http://127.0.0.1:{port}/", retries=False).status

    task = start("python", "-c", HANG, probePort=port, leaseSeconds=48).once_it_says("training")
    assert probe() == 200
    (tmp_path / "away").touch()
    eventually(lambda: probe() == 503, seconds=30)
    (tmp_path / "back").touch()
    eventually(lambda: probe() == 200, seconds=30)
    assert task.process.poll() is None
    (tmp_path / "fail").touch()
    assert setback(task) == ("VolumeUnavailable", "the shared volume had stopped answering")


def test_a_hang_before_the_first_probe_lets_the_pod_be_ready_once_so_that_it_shows():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    answer_probes(SimpleNamespace(is_away=True), "127.0.0.1", port)
    answers = [urllib3.request("GET", f"http://127.0.0.1:{port}/", retries=False).status for _ in range(3)]
    assert answers == [200, 503, 503]


@pytest.mark.parametrize(
    "script",
    [
        f"{FILL}; exit 1",
        f"{FILL}; rm job/output/filler; echo '{TORCH}'; exit 1",
        "cat /dev/zero >job/output/save; rm job/output/save; exit 1",
    ],
    ids=["still full", "torch's error", "cleaned away"],
)
def test_a_job_over_its_quota_is_told_the_quota_and_how_to_free_room(start, script):
    reason, message = setback(start("sh", "-c", script, before=OWN_QUOTA))
    assert reason == "OverQuota"
    assert "its quota is 1 MiB" in message and "jobkit rm" in message


def test_a_job_that_has_no_room_to_start_is_over_its_quota(start):
    task = start("true", before=f"{OWN_QUOTA}; {FILL} || true")
    assert setback(task)[0] == "OverQuota"
    assert "ran" not in task.report


def test_a_job_that_has_no_room_for_a_folder_blames_the_volume(start):
    assert "is full" in setback(start("true", before=SMALL_DISK.replace("size=1m", "size=1m,nr_inodes=1")))[1]


def test_a_full_disk_is_not_called_a_quota(start):
    reason, message = setback(start("sh", "-c", f"{FILL}; exit 1", before=SMALL_DISK))
    assert reason == "VolumeUnavailable"
    assert "its whole disk of 1 MiB" in message


def test_another_servers_quota_is_known_by_its_error(start):
    task = start("sh", "-c", "echo 'OSError: [Errno 122] Disk quota exceeded'; exit 1")
    assert setback(task)[0] == "OverQuota"


def test_a_full_shared_volume_is_named_but_only_if_the_program_met_it(start, tmp_path):
    options = {"before": QUOTA.format("team").replace("mkdir", "mkdir -p"), "sharedVolumes": {f"{tmp_path}/team": "t"}}
    reason, message = setback(start("sh", "-c", "cat /dev/zero >team/output/model", **options))
    assert (reason, message.partition(",")[0]) == ("OverQuota", "the shared volume t is full: its quota is 1 MiB")
    other = start("sh", "-c", "cat /dev/zero >team/output/model 2>&-; exit 1", attempt=2, **options)
    assert (other.exit_code(), other.report.get("stopped")) == (1, None)


@pytest.mark.parametrize("said", ["a bug", "unable to write to file </torch_1_2>: No space left on device (28)"])
def test_a_failure_of_the_programs_own_is_not_laid_on_a_small_quota(start, said):
    task = start("sh", "-c", f"echo '{said}'; exit 1", before=OWN_QUOTA)
    assert (task.exit_code(), task.report.get("stopped")) == (1, None)


def test_a_training_whose_saves_no_longer_fit_waits_with_its_checkpoint(start, tmp_path):
    program = """
import time, jobkit_task
state = {}
for step in jobkit_task.Checkpoint(state=state).steps(10**6, save_every=1):
    state["weights"] = bytes(2 << 20 if step > 1 else 1)
    time.sleep(0.05)
"""
    env = {"JOBKIT_CHECKPOINT_DIR": f"{tmp_path}/job/checkpoints"}
    task = start("python", "-c", program, before=OWN_QUOTA, env=env)
    assert setback(task)[0] == "OverQuota"
    assert "/1-step-1/" in task.report["checkpoint"]


@pytest.mark.parametrize("signals", [(signal.SIGTERM, signal.SIGCONT), (signal.SIGCONT, signal.SIGTERM)])
def test_a_shutdown_is_told_from_the_kubelets_signal(start, signals):
    task = start("python", "train.py", env={"SAVE_SECONDS": "1"}).once_it_says("training")
    task.signal(signals[0]).signal(signals[1])
    assert setback(task) == ("NodeRestarted", "its host shut down or restarted")


def test_a_program_that_a_shutdown_reaches_first_has_not_failed(start):
    task = start("sh", "-c", "echo up; exec sleep 600").once_it_says("up").signal(signal.SIGSTOP)
    supervisor = Path(f"/proc/{task.process.pid}/task/{task.process.pid}/children").read_text().strip()
    program = int(Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text())
    os.kill(program, signal.SIGTERM)
    eventually(lambda: "zombie" in Path(f"/proc/{program}/status").read_text())
    task.signal().signal(signal.SIGCONT)
    assert setback(task)[0] == "NodeRestarted"


# The kernel's counter is simulated, in the form that cgroup v2 gives it.
CGROUP = "mount -t tmpfs simulated /sys/fs/cgroup; echo oom_kill 0 >/sys/fs/cgroup/memory.events"
KILL = "echo oom_kill 1 >/sys/fs/cgroup/new; mv /sys/fs/cgroup/new /sys/fs/cgroup/memory.events"


@pytest.mark.parametrize("code", [0, 1])
def test_a_child_that_runs_out_of_memory_is_in_the_log_and_explains_a_failure(start, code):
    task = start("sh", "-c", f"{KILL}; exit {code}", before=CGROUP)
    assert (task.exit_code(), task.report.get("outOfMemory", False)) == (code, bool(code))
    assert "the kernel killed 1 of its processes" in task.log


def test_a_halt_is_not_blamed_on_a_child_that_the_program_outlived(start):
    task = start("sh", "-c", f"trap '' TERM; {KILL}; sleep 600", before=CGROUP).once_it_says("the kernel killed")
    eventually(lambda: task.signal().report)
    assert task.report["outOfMemory"] is False


def test_a_kill_long_ago_explains_no_failure(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    watch = memory.KillWatch(print)
    (tmp_path / "memory.events").write_text("oom_kill 1\n")
    watch.check()
    assert watch.explains_failure
    monkeypatch.setattr(memory.time, "monotonic", lambda: 1e12)
    assert not watch.explains_failure
