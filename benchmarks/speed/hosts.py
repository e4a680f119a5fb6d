"""Times an unchanged rerun of site.yml on the lab's three hosts, and on twelve. It leaves the lab with three."""

import json
import tempfile
from collections.abc import Iterator

from benchmarks.speed.install import remove, run_playbook
from benchmarks.speed.results import Amount, Ratio, Result
from jobkit_ops.lab import control
from jobkit_ops.lab.layout import LAB, SPARES

RERUNS = 2


def measure() -> Iterator[Result]:
    few = [run_playbook("site.yml") for _ in range(RERUNS)]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as more:
        added = {host.name: {"cluster_address": host.address, "lab_dir": str(LAB)} for host in SPARES}
        json.dump({"workers": {"hosts": added}}, more)
        more.flush()
        inventories = ["-i", "inventories/lab", "-i", more.name]
        control.start(list(SPARES))
        run_playbook(*inventories, "site.yml")
        many = [run_playbook(*inventories, "site.yml") for _ in range(RERUNS)]
        yield Ratio("A rerun with 12 hosts, against 3", [run[0] for run in many], [run[0] for run in few], 2.5)
        yield Amount("Those reruns' changes", sum(changes for _, changes in few + many), "in all", 0)
        remove(inventories, list(SPARES))
