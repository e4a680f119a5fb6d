"""The real agent, py-spy and supervisors. The GPUs are simulated, and so are the cgroups' files."""

import json
import os
import re
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from jobkit.model.volume import RUNTIMES
from jobkit_platform.agent.mailbox import Mailbox
from jobkit_platform.common.portable.protocol import HANG_FILE, READING_FILE
from jobkit_platform.supervisor import hangs, settings
from tests.simulated_driver import SPINNING, WORKING
from tests.supervised import UNSHARE, Task
from tests.support import cannot_run, eventually, run

OWN_DEV = "mkdir -p dev-$1; mount -t tmpfs none dev-$1; touch dev-$1/null; mount --bind /dev/null dev-$1/null"
OWN_DEV += "; mkdir dev-$1/shm; mount --rbind dev-$1 /dev"
HANG_SECONDS = 3
WAITS = """
import os, time
def wait_for_a_peer():
    while not os.path.exists("go"):
        time.sleep(600)
print("begun", flush=True)
"""
SAVES = """
import jobkit_task
for step in jobkit_task.Checkpoint(state={}).steps(9, save_every=1):
    if step == 3:
        wait_for_a_peer()
"""
AT_WORK = {
    "computes": "while True: pass",
    "compiles": "import subprocess\nwhile True: subprocess.run('seq 999999 | sort >/dev/null', shell=True)",
    "loads": "while True:\n open(os.__file__, 'rb').read(); time.sleep(0.2)",
    "saves": "while True:\n open(os.environ['CHECKPOINTS'] + '/state', 'w').close(); time.sleep(0.5)",
    "prints": "while True:\n print('.', end='', flush=True); time.sleep(0.5)",
}


class Node:
    def __init__(self, host, volume):
        self.host, self._volume, self._groups, self._cards = host, volume, {}, {}
        self.tasks, self._ended = [], threading.Event()
        (cgroups := host.root / "sys/fs/cgroup").mkdir(parents=True)
        (cgroups / "cgroup.controllers").touch()
        (host.root / "var/log/containers").mkdir(parents=True)
        threading.Thread(target=self._keep_listing_processes, daemon=True).start()
        host.start(0.5)

    def _list_processes(self):
        def below(pid):
            with suppress(OSError):
                found = [it for file in Path(f"/proc/{pid}").glob("task/*/children") for it in file.read_text().split()]
                return [*found, *(it for child in found for it in below(child))]
            return []

        for group, task in list(self._groups.items()):
            (scratch := group / f"new-{threading.get_ident()}").write_text("\n".join(below(task.process.pid)))
            scratch.replace(group / "cgroup.procs")

    def _keep_listing_processes(self):
        while not self._ended.wait(0.1):
            self._list_processes()

    def start(self, program, job="job", task="worker-0", cards=()):
        (volume := self._volume / job).mkdir(exist_ok=True)
        (volume / f"{task}.py").write_text(WAITS + program)
        # The agent knows a supervisor by the runtime's folder on its command line.
        command, before = ["python", f"{task}.py", RUNTIMES], OWN_DEV.replace("$1", task)
        variables = {"RANK": task[-1], "JOBKIT_CHECKPOINT_DIR": str(volume / "job/checkpoints")}
        started = Task(volume, command, task, env=variables, before=before, hangSeconds=HANG_SECONDS)
        self.tasks.append(started)
        started.once_it_says("begun")
        started.uid, name = str(uuid.uuid4()), os.urandom(32).hex()
        pod = f"kubepods-burstable-pod{started.uid.replace('-', '_')}.slice"
        (group := self.host.root / f"sys/fs/cgroup/kubepods.slice/{pod}/cri-containerd-{name}.scope").mkdir(
            parents=True
        )
        (group / "cpu.stat").write_text("usage_usec 0\n")
        (group / "memory.stat").write_text(f"anon {300 << 20}\nfile {900 << 20}\nshmem {100 << 20}\n")
        self._groups[group], self._cards[started.uid] = started, cards
        self._list_processes()
        self.host.assign(self._cards)
        (self.host.root / f"var/log/containers/{job}-{task}_user-ann_main-{name}.log").touch()
        return started

    def until(self, task, condition):
        return self.host.until(
            lambda report: next((it for it in report.tasks if it.uid == task.uid and condition(it)), None)
        )

    def close(self):
        self._ended.set()
        for task in self.tasks:
            task.process.kill()
            task.process.wait()


def supervisor_of(task):
    return int(Path(f"/proc/{task.process.pid}/task/{task.process.pid}/children").read_text())


@pytest.fixture
def node(host, tmp_path):
    if run(*UNSHARE, "true", check=False).returncode:
        cannot_run("this machine refuses user and pid namespaces")
    yield (node := Node(host, tmp_path))
    node.close()


def test_a_job_hangs_only_once_all_its_tasks_stand_still_and_then_logs_its_stacks(node, tmp_path):
    waiting = node.start("wait_for_a_peer()", task="worker-0")
    node.until(waiting, lambda report: report.is_hung)
    busy = node.start("while not os.path.exists('tired'): pass\nwait_for_a_peer()", task="worker-1")
    node.until(waiting, lambda report: not report.is_hung)
    (tmp_path / "job/tired").touch()
    for rank, task in enumerate((waiting, busy)):
        assert not node.until(task, lambda report: report.is_hung).is_saved
        task.once_it_says("<module>")
        assert re.search(
            rf"seems to hang.*\nProcess \d+ \(rank {rank}\).*\n  wait_for_a_peer \(worker-{rank}.py:5\)", task.log
        )


@pytest.mark.slow
def test_a_quiet_job_is_left_alone_for_as_long_as_it_takes_three_others_to_be_found_hung(node):
    node.host.driver.change(0, **WORKING)
    tasks = {name: node.start(program, job=name) for name, program in AT_WORK.items()}
    tasks["its GPU works"] = node.start("wait_for_a_peer()", job="gpu", cards=[0])
    for number in range(3):
        node.until(node.start("wait_for_a_peer()", job=f"hung-{number}"), lambda report: report.is_hung)
    assert [name for name, task in tasks.items() if "seems to hang" in task.log] == []


def test_a_rank_that_spins_on_a_cool_card_hangs_but_not_beside_one_that_computes(node):
    node.host.driver.change(**SPINNING)
    beside = node.start("os.fork()\nwhile True: sum(range(10**15))", job="beside", cards=[0])
    spinning = node.start("sum(range(10**15))", job="spinning", cards=[1])
    assert node.until(spinning, lambda report: report.is_hung).idle_seconds == 0
    assert "seems to hang" not in beside.log


def test_work_is_known_to_be_saved_only_by_a_save_that_will_be_loaded(node):
    ours = node.start(SAVES, job="ours")
    own = node.start("open(os.environ['CHECKPOINTS'] + '/last.pt', 'w').close()\nwait_for_a_peer()", job="own")
    assert [node.until(task, lambda report: report.is_hung).is_saved for task in (ours, own)] == [True, False]


@pytest.mark.parametrize(
    ("minutes_before", "kind", "is_saved"), [(9, "step", True), (13, "step", False), (0, "finished", False)]
)
def test_a_save_counts_only_if_the_next_was_not_overdue(tmp_path, monkeypatch, minutes_before, kind, is_saved):
    given = settings.Settings({"volume": str(tmp_path), "folder": "job", "task": "worker-0", "attempt": 1}, "")
    (save := given.checkpoint_dirs[0] / f"autosave/worker-0/1/3-{kind}-40/rank-0.pt").parent.mkdir(parents=True)
    (lease := tmp_path / "lease").touch()
    save.touch()
    os.utime(save, (when := time.time() - 60 * (minutes_before + 5), when))
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    watch = hangs.HangWatch(given, None, SimpleNamespace(file=lease), None, save_seconds=600)
    monkeypatch.setattr(time, "monotonic", lambda: 3600)
    watch._moved(3600 - 300)
    assert watch._work_is_saved() == is_saved


def test_use_is_recorded_and_the_task_outlives_the_agent(node, tmp_path):
    node.host.driver.change(0, **WORKING)
    task = node.start("while not os.path.exists('go'): time.sleep(0.1)", cards=[0, 1])
    node.until(task, lambda report: report.memory_bytes == 400 << 20)
    history = task.folder / "logs/1/worker-0.stats"
    eventually(lambda: history.exists() and history.read_text().count("gpuPercent") >= 3)
    point = json.loads(next(line for line in history.read_text().splitlines() if "gpuPercent" in line))
    assert (point["gpuPercent"], point["gpuMemoryBytes"], point["memoryBytes"]) == (45, 30 << 30, 400 << 20)
    node.host.stop()
    (tmp_path / "job/go").touch()
    assert task.exit_code() == 0
    assert task.report["peakMemory"] == 400 << 20
    assert 0 < task.report["gpuBusy"] < task.report["gpuMeasured"]


@pytest.mark.parametrize(("card", "code", "is_blamed"), [(0, 48, True), (1, 48, False), (1, 79, True), (0, 31, False)])
def test_a_crash_is_put_down_to_the_hardware_only_if_the_tasks_own_has_failed(node, tmp_path, card, code, is_blamed):
    task = node.start("while not os.path.exists('go'): time.sleep(0.01)\nraise SystemExit(1)", cards=[0])
    eventually(lambda: (file := task.folder / "logs/1/worker-0.stats").exists() and "gpuPercent" in file.read_text())
    node.host.driver.xid(card, code)
    node.host.until(lambda report: any(it.last_xid for it in report.cards))
    reading = Path(f"/proc/{supervisor_of(task)}/root/dev/{READING_FILE}")
    eventually(lambda: not is_blamed or "Xid" in reading.read_text())
    (tmp_path / "job/go").touch()
    assert task.exit_code() == 1
    assert (task.report.get("setback") == "GpuFault") == is_blamed
    assert (f"Xid {code}" in task.report.get("fenced", "")) == is_blamed


def test_links_in_a_tasks_folders_lead_the_agent_nowhere(node, tmp_path):
    (precious := tmp_path / "precious").write_text("saved")
    links = {f"/dev/{READING_FILE}.new": precious, f"/dev/{READING_FILE}": precious, f"/dev/shm/{HANG_FILE}": precious}
    program = "".join(f"os.system('ln -sf {target} {link}')\n" for link, target in links.items())
    task = node.start(program + "print('linked', flush=True)\nwhile True: pass").once_it_says("linked")
    (mailbox := Mailbox(supervisor_of(task))).deliver(READING_FILE, {"takenAt": 0})
    assert mailbox.hang() == (False, False)
    mailbox.close()
    assert precious.read_text() == "saved"
