"""Times site.yml on a bare lab, then reruns, then adding a node. It replaces any lab that is up, and leaves none."""

import sys
import tempfile
import time

import ansible_runner

from jobkit_ops import PROJECT
from jobkit_ops.lab import control
from jobkit_ops.lab.layout import SPARE

FIRST_RUN_TARGET_SECONDS = 240
RERUN_TARGET_RATIO = 0.2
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


def main() -> None:
    control.down()
    control.up()
    try:
        first, changes = run_playbook("site.yml")
        print(f"first run: {first:.0f} s, {changes} changes (target: at most {FIRST_RUN_TARGET_SECONDS} s)")
        for _ in range(RERUNS):
            again, changes = run_playbook("site.yml")
            ratio = f"{again / first:.2f} of the first (target: at most {RERUN_TARGET_RATIO})"
            print(f"rerun: {again:.1f} s, {changes} changes, {ratio}")
        control.start([SPARE])
        inventories = ["-i", "inventories/lab", "-i", "inventories/lab-spare"]
        added, _ = run_playbook(*inventories, "playbooks/add_node.yml", "-e", f"node_names={SPARE.name}")
        print(f"adding a node: {added:.0f} s, {added / first:.2f} of the first run (target: at most a third)")
    finally:
        control.down()


if __name__ == "__main__":
    main()
