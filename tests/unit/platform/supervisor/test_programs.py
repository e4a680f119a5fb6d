"""Text commands, ranks that a program starts by itself, and failures that the supervisor can name."""

import pytest

from jobkit.model.advice import BY_CAUSE
from jobkit_formats.shell import from_text
from jobkit_platform.supervisor import causes, shell

SELF_STARTING = """
import multiprocessing, os, signal, subprocess, sys, time
def train(rank, others=()):
    stop = []
    signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
    helper = subprocess.Popen(["sleep", "600"], env={**os.environ, "LOCAL_RANK": "7"})
    print("training", flush=True)
    while not stop:
        time.sleep(0.02)
    for wait in others:
        wait()
    print("saved", rank, "with its helper" * (helper.poll() is None), flush=True)
if __name__ == "__main__":
    if sys.argv[1] == "again":
        train(0, [subprocess.Popen([sys.executable, __file__, "rank"], env={**os.environ, "LOCAL_RANK": "1"}).wait])
    elif sys.argv[1] == "spawn":
        other = multiprocessing.get_context("spawn").Process(target=train, args=[1])
        other.start()
        train(0, [other.join])
    else:
        train(1)
"""


@pytest.mark.parametrize(
    ("text", "code", "log"),
    [
        ("echo one\n(exit 3)\necho finished", 3, "one\njobkit: line 2 of the command failed with code 3\n"),
        ("(exit 4) | cat", 4, ""),
        ("echo 'export A=digits' > setup\nsource ./setup\n[[ $A ]] && echo $A", 0, "digits\n"),
        ("false || true\nif false; then :; fi\necho finished", 0, "finished\n"),
    ],
)
def test_a_text_command_fails_with_any_line_or_part_of_a_pipeline(start, text, code, log):
    task = start(*from_text(text))
    assert (task.exit_code(), task.log) == (code, log)


def test_an_image_without_bash_gets_our_own_shell_and_a_stored_command_stays(tmp_path):
    assert " ".join(shell.runnable(from_text("a"), str(tmp_path))).endswith("/bin/busybox sh -eo pipefail -c a")
    assert shell.runnable(["sh", "-c", "a\nb"], None) == ["sh", "-c", "a\nb"]


def test_a_halt_under_a_text_command_is_not_reported_as_a_failed_line(start):
    task = start(*from_text("echo first\npython train.py\necho second command")).once_it_says("training").signal()
    task.exit_code()
    assert "saved" in task.log and "second command" not in task.log and "failed" not in task.log


@pytest.mark.parametrize("how", ["again", "spawn"])
def test_a_halt_reaches_the_ranks_that_a_program_starts_by_itself(start, tmp_path, how):
    (tmp_path / "ranks.py").write_text(SELF_STARTING)
    task = start("python", "ranks.py", how, env={"LOCAL_RANK": "0"}).once_it_says("training", 2).signal()
    assert task.exit_code() == 0
    assert task.log.endswith("asked the task to stop (SIGTERM)\nsaved 1 with its helper\nsaved 0 with its helper\n")


def test_a_task_over_what_it_reserved_becomes_the_kernels_first_victim(start):
    program = "until [ $(cat /proc/$$/oom_score_adj) = 1000 ]; do sleep 0.05; done"
    assert start("sh", "-c", program, reservedMemory=1).exit_code() == 0


def test_a_cause_is_found_behind_a_launchers_own_report(start):
    complaint = "OSError: We couldn't connect to 'https://huggingface.co' to load the files"
    task = start("sh", "-c", 'echo "$0"; seq 60; exit 1', complaint)
    task.exit_code()
    assert (task.report["cause"], "huggingface" in task.report["lastLines"]) == ("NoHub", False)


def test_every_cause_has_advice_and_an_old_complaint_is_no_cause():
    assert causes.SIGNS.keys() == BY_CAUSE.keys()
    assert causes.find("Network is unreachable" + "\nstep" * 200) is None
