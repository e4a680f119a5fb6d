"""The example that uses jobkit_task.Checkpoint, as two ranks."""

import re

import pytest

from tests.support import PROJECT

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
