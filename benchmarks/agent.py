"""What the agent takes on a node of the running lab, with 8 simulated GPUs and 8 tasks: python -m benchmarks.agent"""

import os
import time

from tests.lab.shell import Lab
from tests.simulated_driver import WORKING
from tests.simulated_driver.on_lab import report_of, simulated_drivers
from tests.support import eventually

HOST, CARDS, SECONDS = "worker1", 8, 60
MOST_CORE_SHARE, MOST_MIB = 0.01, 60
# The brackets keep the pattern from matching this command itself.
PROCESSES = (
    "for pid in $(grep -ls 'jobkit_platform[.]agent' /proc/[0-9]*/cmdline | cut -d/ -f3); do cat /proc/$pid/{}; done"
)


def cpu_seconds(lab: Lab) -> float:
    lines = lab.ssh(HOST, PROCESSES.format("stat")).splitlines()
    return sum(int(it) for line in lines for it in line.rpartition(")")[2].split()[11:15]) / os.sysconf("SC_CLK_TCK")


def resident_mib(lab: Lab) -> float:
    lines = lab.ssh(HOST, PROCESSES.format("status")).splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) / 1024


def main() -> None:
    lab, missed = Lab(), False
    with simulated_drivers(lab, [HOST], CARDS) as drivers:
        lab.admin("cordon", "worker2")
        flags = [
            "--no-code",
            "--replicas",
            CARDS,
            "--gpus",
            "1",
            "--cpus",
            "0.05",
            "--memory",
            "100Mi",
            "--hang-after",
            "off",
        ]
        job = lab.submit(*flags, "--", "python", "-c", "import time; time.sleep(900)")
        try:
            eventually(lambda: len(report_of(lab, HOST).tasks) == CARDS, "the tasks", pause=1)
            # While a task's GPUs are idle, the agent also reads each of its processes.
            for name, state in (("idle", {}), ("at work", WORKING)):
                drivers[HOST].change(**state)
                began, before = time.monotonic(), cpu_seconds(lab)
                time.sleep(SECONDS)
                share, memory = (cpu_seconds(lab) - before) / (time.monotonic() - began), resident_mib(lab)
                print(
                    f"With the GPUs {name}: {share:.2%} of a core (at most 1%), {memory:.0f} MiB (at most {MOST_MIB})"
                )
                missed |= share > MOST_CORE_SHARE or memory > MOST_MIB
        finally:
            lab.jobkit("rm", "--force", "--purge", job)
            lab.admin("uncordon", "worker2")
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
