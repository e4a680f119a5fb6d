"""Scripts that use Lightning's Trainer and know nothing of jobkit."""

import json
import signal

import pytest

from tests.trainers.jobs import script

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
both_ends = pytest.mark.parametrize("libraries", ["newest", "oldest"])


def fit(**options):
    return script("fit.py", **options)


@pytest.mark.parametrize(("libraries", "library"), [("newest", "lightning.pytorch"), ("oldest", "pytorch_lightning")])
def test_halts_within_an_epoch_at_its_end_and_in_validation_change_nothing(same_as_unbroken, libraries, library):
    command = fit(library=library, accumulate_grad_batches=2, max_steps=16, val_check_interval=0.5)
    job = same_as_unbroken(libraries, command, ["step 0.6", "step 0.10", "validating 11", "step 2.7"])
    assert job.attempts[1].said == ["resuming from step 4.", "halted and saved at step 6."]


@both_ends
def test_workers_a_generator_and_early_stopping_go_on_as_they_were(same_as_unbroken, libraries):
    command = fit(use=["generator", "early stopping", "one cycle"], loader={"num_workers": 1}, max_epochs=9)
    job = same_as_unbroken(libraries, command, ["step 1.7", "validating 22", "validating 33"])
    assert job.steps()[-1] == "step 2.10"


@both_ends
def test_a_stream_goes_on_at_its_place(same_as_unbroken, libraries):
    same_as_unbroken(libraries, fit(use=["stream"], max_steps=22), ["step 1.4", "validating 22"])


@pytest.mark.parametrize(
    ("libraries", "shape", "tasks"),
    [
        ("newest", {"strategy": "ddp", "num_nodes": 2}, 2),
        ("newest", {"strategy": "ddp", "devices": 2}, 1),
        ("newest", {"strategy": "ddp_spawn", "devices": 2}, 1),
        ("oldest", {"strategy": "ddp", "devices": 2}, 1),
    ],
    ids=["two-nodes", "own-ranks", "spawn", "oldest-own-ranks"],
)
def test_two_ranks_agree_on_the_step(same_as_unbroken, libraries, shape, tasks):
    same_as_unbroken(libraries, fit(examples=120, **shape), ["step 1.3"], ranks=2, tasks=tasks)


@both_ends
def test_a_finished_call_takes_no_step(same_as_unbroken, libraries):
    job = same_as_unbroken(libraries, fit(use=["twice", "handler"], max_epochs=2), ["second step 1.2"])
    assert job.attempts[0].places("own handler")
    assert job.saves() == ["1-finished-22", "2-finished-22"]


def test_a_killed_run_goes_on_from_the_newer_of_its_own_checkpoint_and_the_periodic_save(new_job):
    job = new_job("newest", fit(use=["own resume"], max_epochs=1, examples=40))
    job.attempt("step 0.6", signal.SIGKILL, env={"JOBKIT_AUTOSAVE_SECONDS": "0.000001"})
    killed = job.attempt("step 0.10", signal.SIGKILL)
    assert (killed.said, killed.steps()[0]) == (["resuming from step 6."], "step 0.6")
    halted = job.halt_at("step 0.12")
    assert halted.said[0] == "resuming from own/last.ckpt, which is newer than the save at step 6."
    assert halted.steps() + job.finish().steps() == [f"step 0.{index}" for index in range(8, 20)]


def test_with_fewer_ranks_it_goes_on_from_the_same_share_of_its_epoch(new_job):
    job = new_job("newest", fit(use=["one cycle"], examples=200, max_epochs=2, num_nodes=2, strategy="ddp"))
    done = len(job.halt_at("step 0.2", tasks=2).steps())
    job.command = fit(use=["one cycle"], examples=200, max_epochs=2)
    last = job.finish()
    assert last.said == [
        f"resuming from step {done}. The number of ranks went from 2 to 1, so the data order cannot be exact."
    ]
    assert (last.steps()[0], len(last.steps())) == (f"step 0.{2 * done}", 200 - 2 * done)


def test_the_tuner_is_left_alone_and_the_fit_after_it_resumes(new_job):
    command = fit(use=["tuner"])
    unbroken, job = new_job("newest", command).finish(env={"JOBKIT_AUTOSAVE_SECONDS": "0"}), new_job("newest", command)
    job.halt_at("step 2.3")
    assert job.finish().results == unbroken.results


def test_the_process_that_spawned_the_ranks_passes_the_signal_on_and_waits_for_their_save(new_job):
    job = new_job("newest", fit(examples=120, strategy="ddp_spawn", devices=2, max_epochs=1000))
    halted = job.halt_at("step 0.3", to_first_process=True)
    assert job.saves() == [f"1-step-{len(halted.steps())}"]


def test_weights_that_are_swapped_in_for_validation_are_not_saved(same_as_unbroken):
    same_as_unbroken("newest", fit(use=["other weights"]), ["validating 11"])


def test_an_unseeded_script_with_persistent_workers_sees_each_row_once_in_each_epoch(new_job):
    loader = {"num_workers": 2, "persistent_workers": True}
    job = new_job("newest", fit(use=["unseeded", "slow loading"], loader=loader, examples=60, max_epochs=2))
    job.halt_at("step 0.9")
    job.halt_at("step 1.20")
    assert "skipping ahead in the data" in job.finish().log
    rows = [row for attempt in job.attempts for line in attempt.places("rows .*") for row in json.loads(line[5:])]
    assert sorted(rows[:60]) == sorted(rows[60:]) == list(range(60))


@both_ends
def test_a_mended_learning_rate_takes_effect_and_a_mended_schedule_is_said_not_to(new_job, libraries):
    job = new_job(libraries, fit())
    job.halt_at("step 1.3")
    mended = job.finish(env={"RATE": "0.001", "GAMMA": "0.5"})
    assert sorted(set(mended.places("rate .*"))) == ["rate 0.00049", "rate 0.0007"]
    assert mended.said[1] == "the script has changed the learning rate from 0.01 to 0.001, and training follows it."
    assert mended.said[2].startswith("the script has changed gamma from 0.7 to 0.5, but the saved value stays")
