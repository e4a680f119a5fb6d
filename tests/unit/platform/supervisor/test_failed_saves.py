"""A halt in which the program does not get its save done."""

import os
import signal

import pytest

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


@pytest.fixture
def halted(start, tmp_path):
    (tmp_path / "save.py").write_text(SAVER)
    return lambda then, *before: start(*before, "python", "save.py", then).once_it_says("training").signal()


@pytest.mark.parametrize("before", [(), ("bash", "-c", '"$@"; echo next', "bash")], ids=["plain", "under a shell"])
@pytest.mark.parametrize(
    ("then", "crash"), [("1 / 0", "exited with code 1"), ("os.kill(os.getpid(), 11)", "died of signal 11")]
)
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
