"""Scripts that use transformers.Trainer and know nothing of jobkit."""

import shlex
import signal

import pytest

from tests.trainers.jobs import script

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
both_ends = pytest.mark.parametrize("libraries", ["newest", "oldest"])


def finetune(**options):
    return script("finetune.py", **options)


@pytest.mark.parametrize("libraries", ["newest", "last-4", "oldest"])
def test_halts_within_an_epoch_at_its_end_and_in_evaluation_change_nothing(same_as_unbroken, libraries):
    command = finetune(gradient_accumulation_steps=3, eval_strategy="epoch", eval_on_start=True, max_steps=18)
    job = same_as_unbroken(libraries, command, ["step 5", "evaluating 8", "step 13", "step 18"])
    assert job.attempts[1].said == ["resuming from step 5.", "halted and saved at step 8."]
    assert job.attempts[1].places("evaluating 8") == ["evaluating 8"]


@both_ends
def test_two_ranks_agree_on_the_step(same_as_unbroken, libraries):
    command = finetune(examples=200, ddp_backend="gloo", dataloader_num_workers=1)
    same_as_unbroken(libraries, command, ["step 9", "step 60"], ranks=2, tasks=2)


@both_ends
def test_a_stream_that_is_read_several_times_goes_on_at_its_place(same_as_unbroken, libraries):
    same_as_unbroken(libraries, finetune(use=["stream"], examples=12, max_steps=20), ["step 6", "step 15"])


@both_ends
def test_early_stopping_and_the_best_adapter_come_out_the_same(same_as_unbroken, libraries):
    every_other_step = {"eval_strategy": "steps", "eval_steps": 2, "save_strategy": "steps", "save_steps": 2}
    best = {"load_best_model_at_end": True, "metric_for_best_model": "loss", "label_names": ["labels"]}
    command = finetune(
        use=["lora", "early stopping"], save_total_limit=1, save_only_model=True, **every_other_step, **best
    )
    job = same_as_unbroken(libraries, command, ["step 3", "evaluating 6"])
    last = len(job.steps())
    assert last < 44
    own_saves = [save for attempt in job.attempts for save in attempt.places(r"own save \d+")]
    assert own_saves == [f"own save {step}" for step in range(2, last + 1, 2)]


@both_ends
def test_a_finished_call_takes_no_step_and_hands_its_optimizer_to_the_next(new_job, libraries):
    command = finetune(use=["twice"], num_train_epochs=1, examples=12)
    unbroken, job = new_job(libraries, command).finish(), new_job(libraries, command)
    assert job.attempt("first trained").codes == [-signal.SIGTERM]
    job.halt_at("second step 2")
    assert job.finish().results == unbroken.results
    assert job.steps() == unbroken.steps()
    assert job.saves() == ["1-finished-6", "2-finished-6"]
    assert list(job.folder.glob("checkpoints/**/optimizer*")) == []


def test_a_killed_run_goes_on_from_the_newer_of_its_own_checkpoint_and_the_periodic_save(new_job):
    command = finetune(use=["own resume", "handler"], save_strategy="steps", save_steps=5, num_train_epochs=1)
    job = new_job("newest", command)
    job.attempt("step 8", signal.SIGKILL, env={"JOBKIT_AUTOSAVE_SECONDS": "0.000001"})
    assert job.saves() == ["6-step-6", "7-step-7"]
    killed = job.attempt("step 12", signal.SIGKILL)
    assert (killed.said, killed.steps()[0]) == (["resuming from step 7."], "step 8")
    halted = job.halt_at("step 13")
    assert halted.said[0] == "resuming from out/checkpoint-10, which is newer than the save at step 7."
    assert halted.steps() == ["step 11", "step 12", "step 13"]
    assert halted.log.index("halted and saved") < halted.log.index("own handler")
    assert job.finish().steps() == [f"step {step}" for step in range(14, 23)]


@both_ends
def test_with_fewer_ranks_it_goes_on_from_its_step_and_trains_the_remaining_epochs(new_job, libraries):
    job = new_job(libraries, finetune(examples=80))
    done = len(job.halt_at("step 3", tasks=2).steps())
    halted = job.halt_at(f"step {done + 2}")
    assert halted.said[0] == (
        f"resuming from step {done}. The number of ranks went from 2 to 1, so the data order cannot be exact."
    )
    job.finish()
    assert job.steps() == [f"step {step + 1}" for step in range(done + 2 * (40 - done))]


def test_resume_from_checkpoint_true_fails_only_when_there_is_nothing_to_resume(new_job):
    job = new_job("newest", finetune(output_dir=".", max_steps=4))
    assert "No valid checkpoint found" in job.attempt(env={"RESUME": "1"}).results[0]
    job.halt_at("step 2")
    assert job.finish(env={"RESUME": "1"}).steps() == ["step 3", "step 4"]


def test_scripts_in_a_row_each_have_their_own_state(new_job):
    def line(**options):
        return shlex.join(["python", *map(str, finetune(examples=8, **options))])

    command = f"{line(max_steps=2)}; {line(max_steps=5)}"
    unbroken, job = new_job("newest", command).finish(), new_job("newest", command)
    job.halt_at("step 4")
    assert job.finish().results == unbroken.results
    assert job.steps() == unbroken.steps()


@both_ends
def test_a_learning_rate_that_was_mended_takes_effect_at_the_same_place_in_the_schedule(new_job, libraries):
    job = new_job(libraries, finetune(max_steps=12))
    job.halt_at("step 4")
    mended = job.halt_at("step 6", env={"RATE": "0.001"})
    assert mended.places("rate .*") == ["rate 0.0007", "rate 0.0006"]
    assert mended.said[1] == "the script has changed the learning rate from 0.01 to 0.001, and training follows it."
    last = job.finish(env={"RATE": "0.001"})
    assert (last.said, last.places("rate .*")[0]) == (["resuming from step 6."], "rate 0.0005")


@both_ends
def test_a_subclass_with_a_loop_of_its_own_is_told_that_autosave_is_off(new_job, libraries):
    (said,) = new_job(libraries, finetune(use=["own loop"])).finish().said
    assert said.startswith("autosave is off: OwnTrainer.train does not call Trainer.train")
