"""scontrol and sinfo, and what stands in for module, conda and sbatch in a job that has none."""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from jobkit.model.slurm import VERSION, expand_hosts, fold_hosts
from jobkit_platform.common.portable.protocol import REQUEUE_SIGNAL


def _fail(program: str, message: str) -> int:
    print(f"{program}: error: {message}", file=sys.stderr)
    return 1


def scontrol(words: list[str], variables: dict[str, str]) -> int:
    job = variables.get("SLURM_JOB_ID", "")
    element = f"{variables.get('SLURM_ARRAY_JOB_ID')}_{variables.get('SLURM_ARRAY_TASK_ID')}"
    nodes = variables.get("SLURM_JOB_NODELIST", "")
    match [word for word in words if not word.startswith("-")]:
        case ["show", "hostname" | "hostnames" | "hosts", *lists]:
            print(*expand_hosts(",".join(lists) or nodes), sep="\n")
        case ["show", "hostlist" | "hostlistsorted", hosts]:
            print(fold_hosts(expand_hosts(hosts)))
        case ["show", "job" | "jobs" | "jobid", *_]:
            print(f"JobId={job} JobName={variables.get('SLURM_JOB_NAME')}\n   JobState=RUNNING")
            print(f"   Restarts={variables.get('SLURM_RESTART_COUNT', 0)} NodeList={nodes}")
            print(f"   NumNodes={variables.get('SLURM_NNODES')} WorkDir={variables.get('SLURM_SUBMIT_DIR')}")
        case ["requeue", named] if named in (job, element):
            os.kill(1, REQUEUE_SIGNAL)
        case _:
            return _fail(
                "scontrol", "here it does `show hostnames`, `show hostlist`, `show job` and `requeue` of this job."
            )
    return 0


def sinfo(words: list[str], variables: dict[str, str]) -> int:
    """DeepSpeed only looks whether there is one."""
    nodes = f"{variables.get('SLURM_NNODES')} alloc {variables.get('SLURM_JOB_NODELIST')}"
    table = (
        f"PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\n{variables.get('SLURM_JOB_PARTITION')} up infinite {nodes}"
    )
    print(VERSION if {"-V", "--version"} & set(words) else table)
    return 0


def module(words: list[str], variables: dict[str, str], program: str = "module") -> int:
    """Warn once in each task, and succeed."""
    if words[:1] in (["purge"], ["list"], ["reset"], ["unload"], ["use"]) or "deactivate" in words:
        return 0
    with suppress(FileExistsError):
        Path(tempfile.gettempdir(), f".jobkit-warned-{variables.get('SLURM_JOB_ID')}").touch(exist_ok=False)
        print(
            f"jobkit: skipped `{' '.join([program, *words])}`, as with all modules and environments that are not "
            "here. The job has its image, and the packages of the project's requirements.txt or environment.yml.",
            file=sys.stderr,
        )
    return 0


def conda(words: list[str], variables: dict[str, str]) -> int:
    if words[:1] == ["run"]:
        command = words[1:]
        while command and command[0].startswith("-"):
            del command[: 2 if command[0] in ("-n", "--name", "-p", "--prefix", "--cwd") else 1]
        module(words[: len(words) - len(command)], variables, "conda")
        os.execvpe(command[0], command, variables)
    if words[:1] in (["install"], ["create"], ["update"]) or words[:2] in (["env", "create"], ["env", "update"]):
        return _fail("conda", "this image has none. Name the packages in the project's environment.yml.")
    return module(words, variables, "conda") if words[:1] == ["activate"] else 0


def sbatch(words: list[str], variables: dict[str, str]) -> int:
    return _fail("sbatch", "a batch job cannot submit another. To run again, use `scontrol requeue $SLURM_JOB_ID`.")


PROGRAMS = {
    "scontrol": scontrol,
    "sinfo": sinfo,
    "module": module,
    "ml": module,
    "conda": conda,
    "mamba": conda,
    "sbatch": sbatch,
}
