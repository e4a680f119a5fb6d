"""Times site.yml on a bare lab, then reruns, then adding a node. It replaces any lab that is up."""

import sys
import tempfile
import time
from collections.abc import Iterator
from statistics import median

import ansible_runner

from benchmarks.speed.results import Amount, Result
from jobkit_ops import PROJECT
from jobkit_ops.lab import control
from jobkit_ops.lab.layout import SPARE, Host

RERUNS = 3


def run_playbook(*words: str) -> tuple[float, int]:
    """Seconds taken, and the number of changes made."""
    with tempfile.TemporaryDirectory() as scratch:
        began = time.monotonic()
        run = ansible_runner.run_command(
            "ansible-playbook",
            list(words),
            host_cwd=str(PROJECT),
            private_data_dir=scratch,
            quiet=True,
            runner_mode="subprocess",
        )
        seconds = time.monotonic() - began
    output, errors, code = run
    if code:
        sys.exit(f"{' '.join(words)} failed:\n{output[-3000:]}{errors}")
    return seconds, sum(int(word.removeprefix("changed=")) for word in output.split() if word.startswith("changed="))


def remove(inventories: list[str], hosts: list[Host]) -> None:
    run_playbook(*inventories, "playbooks/remove_node.yml", "-e", f"node_names={','.join(it.name for it in hosts)}")
    control.destroy(hosts)
    # This drops the routes to them, which a later part would count as a rerun's changes.
    run_playbook("site.yml")


def measure() -> Iterator[Result]:
    control.down()
    control.up()
    first, _ = run_playbook("site.yml")
    yield Amount("site.yml on a bare lab", first, "s", 240)
    reruns = [run_playbook("site.yml") for _ in range(RERUNS)]
    yield Amount("A rerun", median(seconds for seconds, _ in reruns) / first, "of that", 0.1)
    yield Amount("The reruns' changes", sum(changes for _, changes in reruns), "in all", 0)
    control.start([SPARE])
    inventories = ["-i", "inventories/lab", "-i", "inventories/lab-spare"]
    added, _ = run_playbook(*inventories, "playbooks/add_node.yml", "-e", f"node_names={SPARE.name}")
    yield Amount("Adding a node", added / first, "of the first run", 0.333)
    remove(inventories, [SPARE])
