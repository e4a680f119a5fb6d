"""Loops that use jobkit_task.Checkpoint, mostly as two ranks."""

import re

import pytest

from tests.support import PROJECT
from tests.trainers.environments import pytorch
from tests.trainers.jobs import Job, script

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

# The example has no probe, so this gives it one.
PAUSE_ON_PRINT = """
import builtins, os, runpy, sys
sys.path.insert(0, sys.argv.pop(1))
from probe import reached
builtins.print = lambda line, **_: reached(line.partition(" loss")[0], int(os.environ["RANK"]))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def test_the_ddp_example_halts_on_all_ranks_and_ends_as_if_it_had_never_stopped(new_job):
    command = ["-c", PAUSE_ON_PRINT, PROJECT / "tests/trainers/scripts", PROJECT / "examples/ddp/train.py"]
    command += ["--steps", "200", "--log-every", "1", "--step-seconds", "0"]
    unbroken, job = new_job("newest", command).finish(tasks=2), new_job("newest", command)
    halted, resumed = job.halt_at("step 30", rank=1, tasks=2), job.finish(tasks=2)
    (step,) = re.findall(r"\d+", halted.said[0])
    for rank in (0, 1):
        assert halted.places("saved .*|finished .*", rank) == [f"saved step {step}, stopping"]
        assert resumed.places("starting .*", rank) == [f"starting after step {step}"]
        assert job.steps(rank) == unbroken.steps(rank)
        assert resumed.places("finished .*", rank) == unbroken.places("finished .*", rank) != []


def loop(sharing):
    return script("loop.py", device="cpu", sharing=sharing)


@pytest.mark.parametrize("sharing", ["fsdp1", "fsdp2", "zero", "apart"])
def test_each_rank_gets_its_own_share_back(same_as_unbroken, sharing):
    same_as_unbroken("newest", loop(sharing), ["step 20"], ranks=2, tasks=2)


def test_shares_are_refused_to_another_number_of_ranks_and_stay(new_job):
    job = new_job("newest", loop("fsdp2"))
    done = len(job.halt_at("step 20", tasks=2).steps())
    refused = job.attempt()
    assert refused.codes == [1] and refused.steps() == []
    assert refused.said[0].startswith("the save holds the shares of 2 ranks, which do not fit 1. Resume with")
    assert job.finish(tasks=2).said == [f"resuming from step {done}."]


def test_replicas_are_saved_once_though_their_batch_statistics_differ_and_fit_any_size(new_job):
    job = new_job("newest", loop("ddp"))
    done = len(job.halt_at("step 20", tasks=2).steps())
    assert list(job.folder.glob("checkpoints/**/share-*")) == []
    assert job.finish().steps()[0] == f"step {done + 1}"


ONE_RANK_FAILS = """
import torch, jobkit_task
torch.distributed.init_process_group("gloo")
model = torch.nn.Linear(1, 1)
if torch.distributed.get_rank():
    model.state_dict = lambda: 1 / 0
list(jobkit_task.Checkpoint(model=model).steps(1))
"""


def test_a_rank_that_cannot_give_its_state_fails_the_save_and_leaves_no_rank_waiting(new_job):
    attempt = new_job("newest", ["-c", ONE_RANK_FAILS]).finish(tasks=2)
    assert attempt.said == ["could not save at step 1: ZeroDivisionError: division by zero"]


# On one core, and with the lowest priority, Gloo's threads are still at work as Python exits.
EXITS_AFTER_AN_EXCHANGE = """
import gc, os, sys, torch
from jobkit_task.ranks import Ranks

def be_rank(rank, store):
    global held
    torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/{store}", rank=rank, world_size=2)
    ranks = Ranks()
    ranks.wait_for_all()
    for thread in set(map(int, os.listdir("/proc/self/task"))) - {os.getpid()}:
        os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
    exec(sys.argv[1])
    # A script leaves its group alone, destroys it, or destroys it while a model under DDP still holds it.
    if store % 3:
        held = torch.distributed.group.WORLD if store % 3 == 2 else None
        torch.distributed.destroy_process_group()
    raise SystemExit(143)

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
gc.freeze()
for store in range(30):
    for pid in [os.fork() or be_rank(rank, store) for rank in (0, 1)]:
        print("rank 0: result:", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"""


@pytest.mark.parametrize("pinned", ["pytorch", "pytorch-older"])
@pytest.mark.parametrize("exchange", ["ranks.wait_for_all()", "ranks.gather(1)", "ranks.from_first(int)"])
def test_a_rank_that_exits_just_after_an_exchange_neither_aborts_nor_hangs(tmp_path, pinned, exchange):
    attempt = Job(tmp_path / "job", pytorch(pinned), ["-c", EXITS_AFTER_AN_EXCHANGE, exchange]).finish()
    assert attempt.results == ["result: 143"] * 60
    assert "Traceback" not in attempt.log


SCHEDULES = """
import os, torch, jobkit_task
from torch.optim import lr_scheduler as it

class Own(it.StepLR):
    pass

def rates(name, make, rate, attempt, steps):
    os.environ.update(JOBKIT_CHECKPOINT_DIR=name, JOBKIT_ATTEMPT=str(attempt))
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], rate, momentum=0.9)
    checkpoint = jobkit_task.Checkpoint(optimizer=optimizer, scheduler=(scheduler := make(optimizer, rate)))
    seen = []
    for _ in checkpoint.steps(steps):
        seen.append(round(optimizer.param_groups[0]["lr"], 9))
        optimizer.step()
        scheduler.step()
    return seen

for name, make in {
    "cycle": lambda o, rate: it.OneCycleLR(o, rate, total_steps=12),
    "cosine": lambda o, _: it.CosineAnnealingLR(o, 12),
    "chain": lambda o, _: it.SequentialLR(o, [it.LinearLR(o, 0.1, total_iters=5), it.ExponentialLR(o, 0.9)], [5]),
    "own": lambda o, _: Own(o, 2),
}.items():
    rates(name, make, 0.1, 1, 3)
    resumed = rates(name, make, 0.5, 2, 6) + rates(name, make, 0.5, 3, 10)
    followed = [rate for rate in (0.1, 0.5) if rates(f"{name}-{rate}", make, rate, 1, 10)[3:] == resumed]
    print(f"rank 0: result: {name} {followed}")
"""


def test_a_changed_learning_rate_is_followed_by_pytorchs_schedulers_and_reported_for_others(new_job):
    attempt = new_job("newest", ["-c", SCHEDULES]).finish()
    assert attempt.results == [f"result: {it}" for it in ("cycle [0.5]", "cosine [0.5]", "chain [0.5]", "own [0.1]")]
    changes = [line.partition("from 0.1 to 0.5, ")[2][:19] for line in attempt.said if "changed" in line]
    assert changes == ["and training follow"] * 3 + ["but the saved value"] * 2
