"""An array runs while the scheduler dies or gets no sense from the API server."""

import uuid

import pytest

from jobkit.formats import load
from tests.lab.faults import referee as rules
from tests.lab.faults.meddling import garbler, killer
from tests.lab.faults.rounds import rounds

ELEMENTS = 16
# Every fourth element fails at its first try. Each run leaves a line.
SCRIPT = """
[ $((JOBKIT_ARRAY_INDEX % 4)) != 0 ] || [ -e tried ] && outcome=finished || outcome=failed
touch tried
echo $outcome $JOBKIT_ATTEMPT $JOBKIT_ARRAY_INDEX 0 >>$JOBKIT_VOLUME/faults/$JOBKIT_ARRAY
[ $outcome = finished ]
"""


@rounds(2, quick=0)
@pytest.mark.parametrize("meddler", [killer, garbler])
def test_no_element_is_lost_or_run_twice(lab, arena, replicas, dice, injected, tmp_path, meddler, round_):
    (scheduler,), name = replicas(1), f"array-{uuid.uuid4().hex[:6]}"
    (journal := arena.volume / "faults" / name).parent.mkdir(exist_ok=True)
    (project := tmp_path / "project").mkdir()
    (project / "element.sh").write_text(SCRIPT)
    sizes = {"gpus": dice.choice([1, 2, 4]), "cpus": "0.05", "memory": "100Mi", "retries": 1}
    indexes = f"0-{ELEMENTS - 1}%{dice.randint(2, 6)}"
    arena.patience *= 3
    with meddler(scheduler, dice, injected):
        job = arena.client.submit(load(project, name=name, command=["sh", "element.sh"], array=indexes, **sizes))
        arena.until(lambda: arena.client.get(name).finished, "the array to end")
    assert arena.client.get(job.name).phase == "Succeeded"
    rules.judge_elements(name, rules.read_journal(journal), {it: 1 + (it % 4 == 0) for it in range(ELEMENTS)})
    journal.unlink()
    arena.client.remove(name, purge=True)
    arena.settle()
