"""A halt in which the program does not get its save done."""

import os
import signal
import subprocess

import pytest

from jobkit_platform.supervisor import processes
from tests.support import eventually

SAVER = """
import os, signal, sys, time
folder = os.environ["CHECKPOINTS"]
open(folder + "/step-1.pt", "w").write("whole")
def save(*_):
    open(folder + "/train.log", "w").close()
    with open(folder + "/step-2.pt", "w") as file:
        print("half", file=file, flush=True)
        exec(sys.argv[1])
if sys.argv[1] == "deaf":
    sys.argv[1] = "print('training', flush=True); time.sleep(600)"
    save()
signal.signal(signal.SIGTERM, save)
print("training", flush=True)
time.sleep(600)
"""
UNDER_A_SHELL = ("bash", "-c", '"$@"; echo next', "bash")
SEGFAULT = "os.kill(os.getpid(), 11)"


@pytest.fixture
def halted(start, tmp_path):
    (tmp_path / "save.py").write_text(SAVER)
    return lambda then, *before: start(*before, "python", "save.py", then).once_it_says("training").signal()


@pytest.mark.parametrize("before", [(), UNDER_A_SHELL], ids=["plain", "under a shell"])
@pytest.mark.parametrize(("then", "crash"), [("1 / 0", "exited with code 1"), (SEGFAULT, "died of signal 11")])
def test_a_crash_in_the_save_is_reported_and_its_file_is_no_checkpoint(halted, before, then, crash):
    (task := halted(then, *before)).exit_code()
    expected = {"crash": crash, "unfinished": "checkpoints/step-2.pt", "checkpoint": "checkpoints/step-1.pt"}
    assert expected.items() <= task.report.items()
    assert task.report["checkpointTime"] == os.stat(task.folder / "checkpoints/step-1.pt").st_mtime
    assert ("ZeroDivisionError" in task.report["lastLines"]) == (then == "1 / 0")


@pytest.mark.parametrize("then", ["sys.exit(0)", "sys.exit(143)"])
def test_a_save_that_ends_in_good_order_is_the_newest_checkpoint(halted, then):
    (task := halted(then)).exit_code()
    assert (task.report["checkpoint"], task.report.keys() & {"crash", "unfinished"}) == ("checkpoints/step-2.pt", set())


def test_a_file_that_was_renamed_into_place_before_a_crash_is_whole(halted):
    (task := halted("time.sleep(0.05); os.rename(file.name, folder + '/last.pt'); 1 / 0")).exit_code()
    assert (task.report["checkpoint"], "unfinished" in task.report) == ("checkpoints/last.pt", False)


def test_a_file_that_the_signal_itself_cuts_short_is_no_checkpoint(halted):
    (task := halted("deaf")).exit_code()
    assert (task.report["unfinished"], "crash" in task.report) == ("checkpoints/step-2.pt", False)


def test_a_save_that_outlasts_the_grace_time_is_no_checkpoint(halted):
    task = halted("time.sleep(600)")
    eventually(lambda: "unfinished" in task.report)
    task.signal(signal.SIGKILL).exit_code()
    assert (task.report["graceExpired"], task.report["checkpoint"]) == (True, "checkpoints/step-1.pt")


@pytest.mark.parametrize("_round", range(4))  # The host is slow enough in about every second round.
def test_a_crash_is_seen_although_a_busy_host_is_slow_to_freeze_the_shell_above_it(start, tmp_path, _round):
    (tmp_path / "save.py").write_text(SAVER)
    task = start(*UNDER_A_SHELL, "python", "save.py", SEGFAULT).once_it_says("training")
    shell = next(it for it in processes.own_tree().descendants() if it.name == "bash")
    core = {min(os.sched_getaffinity(0))}
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as rival:
        try:
            for pid in (rival.pid, shell.pid):
                os.sched_setaffinity(pid, core)
            os.sched_setscheduler(shell.pid, os.SCHED_IDLE, os.sched_param(0))
            task.signal().exit_code()
        finally:
            rival.kill()
    assert task.report["crash"] == "died of signal 11"
