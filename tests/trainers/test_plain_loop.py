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
