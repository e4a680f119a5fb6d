"""Halts and resumes on a GPU. Two ranks share the card, and talk through NCCL over TCP."""

import json
import shlex
import signal

import pytest

from tests.trainers.jobs import script

pytestmark = pytest.mark.timeout(1800)


def zero(stage):
    batches = {"train_micro_batch_size_per_gpu": "auto", "gradient_accumulation_steps": "auto"}
    return {"deepspeed": {"zero_optimization": {"stage": stage}, "bf16": {"enabled": "auto"}, **batches}, "bf16": True}


def fsdp(version):
    config = {"version": version, "fsdp_version": version, "transformer_layer_cls_to_wrap": ["BertLayer"]}
    return {"fsdp": "full_shard auto_wrap", "fsdp_config": config}


FINETUNES = {
    "fp32": (1, {}),
    "fp16": (1, {"fp16": True, "gradient_accumulation_steps": 2}),
    "lora-bf16": (1, {"bf16": True, "use": ["lora"], "label_names": ["labels"]}),
    "compiled": (1, {"bf16": True, "torch_compile": True}),
    "8-bit-adam": (1, {"optim": "adamw_torch_8bit", "use": ["wide"]}),
    "ddp": (2, {"bf16": True}),
    "fsdp1": (2, fsdp(1)),
    "fsdp2": (2, fsdp(2)),
    "zero2": (2, zero(2)),
    "zero3": (2, zero(3)),
}
FITS = {
    "fp32": (1, {}),
    "fp16": (1, {"precision": "16-mixed"}),
    "ddp": (2, {"strategy": "ddp", "precision": "bf16-mixed"}),
    "fsdp": (2, {"strategy": "fsdp"}),
    "zero2": (2, {"strategy": "deepspeed_stage_2"}),
    "zero3": (2, {"strategy": "deepspeed_stage_3"}),
}


def finetune(name, **more):
    return script("finetune.py", **{"use_cpu": False, "examples": 120, **FINETUNES[name][1], **more})


def fit(name, **more):
    tasks, options = FITS[name]
    usual = {"accelerator": "gpu", "examples": 120, "max_epochs": 2, "num_nodes": tasks}
    return script("fit.py", **usual | options | more)


def answers(attempt):
    return json.loads(attempt.places("answers .*")[0].removeprefix("answers "))


@pytest.mark.parametrize("name", FINETUNES)
def test_a_fine_tune_ends_as_if_it_had_never_stopped(same_as_unbroken, name):
    same_as_unbroken(finetune(name, eval_strategy="epoch"), ["step 7"], FINETUNES[name][0])


@pytest.mark.parametrize("name", FITS)
def test_a_fit_ends_as_if_it_had_never_stopped(same_as_unbroken, name):
    same_as_unbroken(fit(name), ["step 0.7"], FITS[name][0])


@pytest.mark.parametrize("sharing", ["ddp", "fsdp1", "fsdp2", "zero"])
def test_a_loop_of_ones_own_ends_as_if_it_had_never_stopped(same_as_unbroken, sharing):
    same_as_unbroken(script("loop.py", device="cuda", sharing=sharing, amp=sharing == "ddp"), ["step 20"], tasks=2)


@pytest.mark.parametrize("name", ["fsdp1", "fsdp2", "zero2", "zero3"])
def test_a_sharded_fine_tune_that_had_finished_gives_its_result_again(new_job, name):
    job = new_job(finetune(name, max_steps=20, use=["predict"]))
    first, again = job.finish(tasks=2), job.finish(tasks=2)
    assert (again.results, again.steps(), answers(again)) == (first.results, [], answers(first))
    if name != "zero3":
        assert answers(job.finish()) == pytest.approx(answers(first), rel=0.02)


@pytest.mark.parametrize("name", ["fsdp", "zero2", "zero3"])
def test_a_sharded_fit_that_had_finished_gives_its_result_again(new_job, name):
    job = new_job(fit(name, max_steps=4))
    first, again = job.finish(tasks=2), job.finish(tasks=2)
    assert (again.results, again.steps()) == (first.results, [])


@pytest.mark.parametrize("name", ["ddp", "fsdp1", "fsdp2", "zero2"])
def test_a_fine_tune_goes_on_with_fewer_ranks(new_job, name):
    job = new_job(finetune(name))
    done = len(job.halt_at("step 7", tasks=2).steps())
    assert job.finish().steps()[0] == f"step {done + 1}"


def test_zero_3_refuses_fewer_ranks_and_keeps_its_save(new_job):
    job = new_job(finetune("zero3"))
    job.halt_at("step 7", tasks=2)
    saves = job.saves()
    assert job.attempt().said[-1].startswith("ZeRO-3 cannot load the save of 2 ranks into 1.")
    assert job.saves() == saves != []


@pytest.mark.parametrize("name", ["fsdp", "zero2"])
def test_a_fit_goes_on_with_fewer_ranks(new_job, name):
    job = new_job(fit(name))
    done = len(job.halt_at("step 0.7", tasks=2).steps())
    job.command = fit(name, num_nodes=1)
    assert job.finish().steps()[0] == f"step 0.{2 * done}"


@pytest.mark.parametrize(
    ("command", "places"),
    [(finetune("fp32"), ["step 7", "step 14"]), (fit("fp32", accelerator="auto"), ["step 0.7", "step 0.14"])],
    ids=["transformers", "lightning"],
)
def test_a_job_goes_from_a_cpu_to_the_gpu_and_back(new_job, command, places):
    job, no_gpu = new_job(command), {"CUDA_VISIBLE_DEVICES": ""}
    job.halt_at(places[0], env=no_gpu)
    job.halt_at(places[1])
    job.finish(env=no_gpu)
    assert len(job.steps()) == len(set(job.steps())) == 120


def test_a_killed_run_goes_on_from_its_periodic_save(new_job):
    unbroken, job = new_job(finetune("fp16")).finish(), new_job(finetune("fp16"))
    job.attempt("step 8", signal.SIGKILL, env={"JOBKIT_AUTOSAVE_SECONDS": "0.000001"})
    last = job.finish()
    assert (last.steps()[0], last.results) == ("step 8", unbroken.results)


GROUP = """
import os, accelerate, torch
total = accelerate.Accelerator().reduce(torch.ones(1, device="cuda"))
os.write(1, f"\\nrank {os.environ['RANK']}: result: {total.item()} {torch.distributed.get_backend()}\\n".encode())
"""


@pytest.mark.parametrize("launcher", ["accelerate.commands.launch", "deepspeed.launcher.runner"])
def test_a_launcher_with_no_flags_joins_the_tasks_through_nccl(new_job, launcher):
    # A console script does this. Run with -m, the launcher's module would be __main__.
    start = shlex.join(["python", "-c", f"from {launcher} import main; main()", "group.py"])
    job = new_job(f'JOBKIT_LAUNCHERS="2 $RANK 1 $MASTER_ADDR $MASTER_PORT" {start}')
    (job.folder / "group.py").write_text(GROUP)
    assert job.finish(tasks=2).results == ["result: 2.0 nccl"]
