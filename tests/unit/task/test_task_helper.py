import subprocess
import sys

import pytest

import jobkit_task
from tests.support import PROJECT, run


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


BOOT = PROJECT / "jobkit_task/boot"
LOOP = """
import os, random, signal, sys, jobkit_task
random.seed(os.environ.get("SEED", "") + "".join(sys.argv[1:]))
state = {"sum": 0}
checkpoint = jobkit_task.Checkpoint(state=state)
for step in checkpoint.steps(5):
    state["sum"] += random.randrange(10**6)
    print(step, end=" ", flush=True)
    exec(os.environ.get(f"AT_{step}", ""))
print("sum", state["sum"])
"""
HALT, CRASH = (f"os.kill(os.getpid(), signal.{name})" for name in ("SIGTERM", "SIGKILL"))


@pytest.fixture
def python(tmp_path):
    """Runs Python as a task does. The image's own packages are in tmp_path."""

    def start(*arguments, attempt=1, **variables):
        env = {
            "PYTHONPATH": f"{BOOT}:{tmp_path}:{PROJECT}",
            "JOBKIT_AUTOSAVE_SECONDS": "600",
            "JOBKIT_ATTEMPT": str(attempt),
            "JOBKIT_CHECKPOINT_DIR": str(tmp_path / "checkpoints"),
        }
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=env | variables, cwd=tmp_path, capture_output=True, text=True)

    return start


@pytest.fixture
def loop(python, tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    return lambda *arguments, **options: python("loop.py", *arguments, **options)


def saves(folder):
    return sorted(path.name for path in folder.glob("checkpoints/autosave/*/*/*") if (path / "objects.pt").exists())


def test_the_images_own_sitecustomize_runs_as_if_ours_were_absent(python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs'); mark = 1")
    result = python("-c", f"import sys, sitecustomize; print(sitecustomize.mark, {str(BOOT)!r} in sys.path)")
    assert (result.stdout, result.stderr) == ("theirs\n1 False\n", "")
    (tmp_path / "sitecustomize.py").write_text("import absent_module")
    assert "No module named 'absent_module'" in python("-c", "pass").stderr


def test_a_program_without_a_trainer_imports_nothing_more(python):
    program = ["-c", "import sys; print(sorted(set(sys.modules) - {'sitecustomize'}))"]
    hooked, bare = python(*program), python(*program, PYTHONPATH="")
    assert (hooked.stdout, hooked.stderr) == (bare.stdout, "")


@pytest.mark.parametrize(
    ("version", "seconds", "said"),
    [
        ("4.30.2", "600", "it works with transformers 4.47 to 5.x, and this is 4.30.2."),
        ("6.0.0.dev0", "600", "it works with transformers 4.47 to 5.x, and this is 6.0.0.dev0."),
        ("4.30.2", "0", None),
        ("4.30.2", "", None),
    ],
)
def test_an_unknown_version_trains_untouched_and_is_told_so_unless_autosave_is_off(
    python, tmp_path, version, seconds, said
):
    (tmp_path / "transformers").mkdir()
    (tmp_path / "transformers/__init__.py").write_text(f"__version__ = {version!r}")
    (tmp_path / "transformers/trainer.py").write_text("class Trainer:\n    def train(self, word): print(word)")
    program = "from transformers.trainer import Trainer; Trainer().train('trained')"
    result = python("-c", program, JOBKIT_AUTOSAVE_SECONDS=seconds)
    assert result.stdout == "trained\n"
    assert result.stderr.startswith(f"jobkit: autosave is off: {said}") if said else result.stderr == ""
    assert not (tmp_path / "checkpoints").exists()


def test_a_loop_goes_on_after_a_halt_and_a_finished_one_takes_no_step(loop, tmp_path):
    unbroken = loop(JOBKIT_CHECKPOINT_DIR="elsewhere").stdout
    first, second, third = loop(AT_2=HALT), loop(attempt=2), loop(attempt=3)
    assert (first.returncode, first.stderr) == (143, "jobkit: halted and saved at step 2.\n")
    assert (first.stdout + second.stdout, second.stderr) == (unbroken, "jobkit: resuming from step 2.\n")
    assert "1 2 3 4 5 " + third.stdout == unbroken
    assert saves(tmp_path) == ["2-finished-5"]


def test_two_periodic_saves_are_kept_and_a_half_written_one_is_not_loaded(loop, tmp_path):
    die_while_saving = "state['bomb'] = type('Bomb', (), {'__reduce__': lambda _: " + CRASH + "})()"
    killed = loop(AT_4=die_while_saving, JOBKIT_AUTOSAVE_SECONDS="0.000001")
    assert killed.stderr.splitlines() == [f"jobkit: periodic save at step {step}." for step in (1, 2, 3)]
    partial, *whole = saves(tmp_path)
    assert partial.startswith(".partial-attempt1-") and whole == ["2-step-2", "3-step-3"]
    assert loop(attempt=2).stdout.startswith("4 5 sum")


def test_a_save_that_fails_is_reported_and_training_goes_on(loop, tmp_path):
    result = loop(AT_2="state['file'] = sys.stdin", AT_3="del state['file']", JOBKIT_AUTOSAVE_SECONDS="0.000001")
    assert "jobkit: could not save at step 2: TypeError" in result.stderr
    assert (result.returncode, saves(tmp_path)) == (0, ["4-finished-5"])


def test_an_attempt_that_was_replaced_publishes_no_save(loop, tmp_path):
    (lease := tmp_path / "lease").touch()
    result = loop(AT_2=f"os.remove('lease'); {HALT}", JOBKIT_LEASE=str(lease))
    assert "A newer attempt has taken over" in result.stderr
    assert saves(tmp_path) == []


def test_the_scripts_own_handler_runs_after_the_save_even_if_it_was_installed_late(loop):
    install = "signal.signal(signal.SIGTERM, lambda *_: (print('own handler', file=sys.stderr), sys.exit(0)))"
    result = loop(AT_1=install, AT_3=HALT)
    assert (result.returncode, result.stderr) == (143, "jobkit: halted and saved at step 3.\nown handler\n")


@pytest.mark.parametrize(
    "other", [{"arguments": ["other"]}, {"SEED": "1"}, {"JOBKIT_INDEX": "1"}], ids=["argv", "env", "task"]
)
def test_runs_side_by_side_find_their_own_saves_in_whichever_order_they_start(loop, other):
    variables = dict(other)
    arguments = variables.pop("arguments", [])
    unbroken = loop(*arguments, JOBKIT_CHECKPOINT_DIR="elsewhere", **variables).stdout
    loop(AT_1=HALT)
    before = loop(*arguments, AT_3=HALT, **variables).stdout
    assert before + loop(*arguments, attempt=2, **variables).stdout == unbroken
    assert loop(attempt=2).stdout.startswith("2 3 4 5 sum")


def test_the_same_command_twice_keeps_its_order_whatever_else_changes_between_attempts(loop):
    loop(HOST="a")
    loop(HOST="a", AT_2=HALT)
    assert loop(attempt=2, HOST="b").stdout.startswith("sum")
    assert loop(attempt=3, HOST="a").stdout.startswith("sum")
    assert loop(attempt=3, HOST="a").stdout.startswith("3 4 5 sum")


def test_a_time_of_day_in_an_argument_is_ignored_and_other_arguments_start_anew_with_a_message(loop):
    loop("--out=run-20260131-235959", AT_2=HALT)
    assert loop("--out=run-20260201-000104", attempt=2, AT_3=HALT).stdout == "3 "
    anew = loop("--out=other", attempt=3)
    assert anew.stdout.startswith("1 2") and anew.stderr.startswith("jobkit: starting from the beginning: ")


def test_an_object_that_could_not_be_restored_is_refused_at_once():
    with pytest.raises(TypeError, match="best cannot be restored"):
        jobkit_task.Checkpoint(best=0.5)
