"""The agent's readers and its judgement, against a real driver. Nothing else may use the first card meanwhile."""

import ctypes
import os
import re
import threading
import time
from pathlib import Path

import pytest

from jobkit_platform.agent import activity, kernel_log, stacks
from jobkit_platform.agent.diagnosis import Diagnosis
from jobkit_platform.agent.driver import Driver
from tests.support import PROGRAMS, eventually, run

WORKLOADS = Path(__file__).parent / "scripts/workloads.py"
SECONDS = 0.5


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """In a container or a virtual machine, the library may be where no host has it."""
    ctypes.CDLL("libnvidia-ml.so.1")
    library = Path(re.search(r"/\S+/libnvidia-ml\.so\S*", Path("/proc/self/maps").read_text())[0])
    (folder := (root := tmp_path_factory.mktemp("host")) / "usr/lib64").parent.mkdir()
    folder.symlink_to(library.parent)
    driver = Driver(root, SECONDS)
    threading.Thread(target=driver.follow, daemon=True).start()
    eventually(lambda: driver.state.answers or driver.state.error)
    assert not driver.state.error
    return driver


def readings(driver, count):
    cards = []
    for _ in range(count):
        seen = driver.state.answers
        eventually(lambda seen=seen: driver.state.answers > seen)
        cards.append(driver.state.answer.cards[0])
    return cards


def settled(driver, count=8):
    """NVML's figures are averages over the last second."""
    return readings(driver, 4 + count)[4:]


def test_a_card_reads_as_nvidia_smi_shows_it_and_has_no_fault(driver):
    fields = "uuid,name,pci.bus_id,memory.total,enforced.power.limit"
    shown = run("nvidia-smi", "--id=0", f"--query-gpu={fields}", "--format=csv,noheader,nounits").stdout.strip()
    card = readings(driver, 2)[-1]
    ours = card.uuid, card.model, card.bus, card.memory_total_bytes >> 20, f"{card.limit_watts:.2f}"
    assert ", ".join(map(str, ours)) == shown
    assert Diagnosis(driver, "boot", SECONDS).faults() == []


def test_a_card_that_nobody_uses_shows_no_memory_in_use(driver):
    used = run("nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits").stdout
    assert abs((settled(driver, 1)[0].memory_bytes >> 20) - int(used)) <= 1


def test_a_card_that_only_holds_memory_is_idle(driver, new_job):
    with new_job([WORKLOADS, "holding"]).running() as pids:
        settled(driver, 0)
        before = activity.take_snapshot(os.getpid(), pids, time.monotonic())
        cards = readings(driver, 10)
        after = activity.take_snapshot(os.getpid(), pids, time.monotonic())
    assert all(card.use_percent == 0 and card.memory_bytes > 4 << 30 for card in cards)
    assert not activity.has_worked(without_network(before), without_network(after), 0)


def without_network(snapshot):
    """A task has a network of its own, and these processes share the machine's."""
    return activity.Snapshot(snapshot.time, snapshot.processes)


@pytest.mark.parametrize("size", ["large", "small"])
def test_a_card_that_trains_is_at_work_and_has_no_fault(driver, new_job, size):
    with new_job([WORKLOADS, size]).running():
        assert all(activity.any_works([card]) for card in settled(driver))
        assert Diagnosis(driver, "boot", SECONDS).faults() == []


def test_a_rank_that_waits_in_an_all_reduce_stands_still(driver, new_job, monkeypatch):
    monkeypatch.setenv("PATH", f"{PROGRAMS}:{os.environ['PATH']}")
    with new_job([WORKLOADS, "waiting"]).running(tasks=2) as pids:
        settled(driver, 0)
        before, first = activity.take_snapshot(os.getpid(), pids, time.monotonic()), stacks.of_processes(pids)
        cards = readings(driver, 10)
        after, last = activity.take_snapshot(os.getpid(), pids, time.monotonic()), stacks.of_processes(pids)
    assert all(map(activity.spins, cards))
    assert not activity.has_worked(without_network(before), without_network(after), spinning_cards=1)
    assert [it["threads"][0] for it in first] == [it["threads"][0] for it in last]
    assert [(it["rank"], it["threads"][0]["frames"][0].split()[0]) for it in last] == [(0, "waiting"), (1, "waiting")]


def test_a_programs_wrong_index_is_heard_and_is_no_fault_of_the_card(driver, new_job):
    if not os.access("/dev/kmsg", os.R_OK):
        pytest.skip("NOT TESTED: the kernel's log cannot be read")
    heard, began = [], time.monotonic()
    follow = kernel_log.follow(Path("/dev/kmsg"))
    threading.Thread(target=heard.extend, args=[follow], daemon=True).start()
    program = "import torch; print(torch.nn.Embedding(4, 4).cuda()(torch.tensor([4]).cuda()))"
    assert "device-side assert" in new_job(["-c", program]).attempt().log
    errors = eventually(lambda: [xid for xid in heard if xid.seconds_since_boot > began - 5], "an Xid", 30)
    diagnosis = Diagnosis(driver, "boot", SECONDS)
    for xid in errors:
        diagnosis.hear(xid, {})
    assert diagnosis.faults() == []
    assert diagnosis.cards()[0].last_xid == errors[-1].code
