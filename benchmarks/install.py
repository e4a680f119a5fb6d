"""Times site.yml on a bare lab, and again straight after. It replaces any lab that is up, and leaves none."""

import sys
import tempfile
import time

import ansible_runner

from jobkit_ops import PROJECT
from jobkit_ops.lab import control

FIRST_RUN_TARGET_SECONDS = 240
RERUN_TARGET_RATIO = 0.2
RERUNS = 3


def run_site() -> tuple[float, int]:
    """Seconds taken, and the number of changes made."""
    with tempfile.TemporaryDirectory() as scratch:
        began = time.monotonic()
        run = ansible_runner.run_command(
            "ansible-playbook",
            ["site.yml"],
            host_cwd=str(PROJECT),
            private_data_dir=scratch,
            quiet=True,
            runner_mode="subprocess",
        )
        seconds = time.monotonic() - began
    output, errors, code = run
    if code:
        sys.exit(f"site.yml failed:\n{output[-3000:]}{errors}")
    return seconds, sum(int(word.removeprefix("changed=")) for word in output.split() if word.startswith("changed="))


def main() -> None:
    control.down()
    control.up()
    try:
        first, changes = run_site()
        print(f"first run: {first:.0f} s, {changes} changes (target: at most {FIRST_RUN_TARGET_SECONDS} s)")
        for _ in range(RERUNS):
            again, changes = run_site()
            ratio = f"{again / first:.2f} of the first (target: at most {RERUN_TARGET_RATIO})"
            print(f"rerun: {again:.1f} s, {changes} changes, {ratio}")
    finally:
        control.down()


if __name__ == "__main__":
    main()
