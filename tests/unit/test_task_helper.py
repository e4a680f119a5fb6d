import sys

import pytest

import jobkit_task
from tests.support import run


def test_a_save_that_fails_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBKIT_CHECKPOINT_DIR", str(tmp_path))
    saved = jobkit_task.atomic_save("state.pt", lambda path: path.write_text("first"))

    def fail_half_way(path):
        path.write_text("sec")
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        jobkit_task.atomic_save("state.pt", fail_half_way)
    assert list(tmp_path.iterdir()) == [saved]
    assert saved.read_text() == "first"


def test_sigterm_sets_the_flag_keeps_an_earlier_handler_and_still_ends_forked_workers():
    program = """
import multiprocessing, os, signal, time, jobkit_task
signal.signal(signal.SIGTERM, lambda *_: print("earlier handler"))
print(jobkit_task.should_stop())
started = multiprocessing.Event()
worker = multiprocessing.get_context("fork").Process(target=lambda: (started.set(), time.sleep(600)))
worker.start(); started.wait(); worker.terminate(); worker.join()
print(worker.exitcode, jobkit_task.should_stop())
os.kill(os.getpid(), signal.SIGTERM)
print(jobkit_task.should_stop())
"""
    assert run(sys.executable, "-c", program).stdout.splitlines() == ["False", "-15 False", "earlier handler", "True"]
