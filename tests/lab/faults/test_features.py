"""Faults at the moments that stock trainers, packages, Slurm steps and changed jobs bring."""

import re
import shutil
import time
import uuid

import pytest

from jobkit.client import Client
from jobkit.formats import changed, load
from jobkit.model.volume import ENVIRONMENTS
from tests.lab.faults import hosts
from tests.lab.faults import referee as rules
from tests.lab.faults.arena import TRAINER
from tests.lab.faults.meddling import garbler, killer, reply_loser
from tests.lab.faults.rounds import rounds
from tests.local_services import wheel
from tests.support import PROJECT

LIGHTNING = PROJECT / "tests/lab/stock/lightning"
PACKAGE_FILES = 8000
CHECK_PACKAGE = f"""
import pathlib, bulky
parts = list(pathlib.Path(bulky.__file__).parent.glob("part_*.py"))
assert len(parts) == {PACKAGE_FILES} and all(it.read_text() == f"name = '{{it.stem}}'" for it in parts)
"""
BATCH_SCRIPT = """#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-node=3 --mem=200M
export MASTER_ADDR=$(scontrol show hostnames | head -n 1) MASTER_PORT=29400 WORLD_SIZE=$SLURM_NTASKS
srun bash -c 'RANK=$SLURM_PROCID exec python train.py'
"""


def reboot(arena, host):
    with hosts.powered_off(arena, host):
        pass


def succeeds_with_no_retry(arena, name):
    arena.until(lambda: arena.client.get(name).finished, f"{name} to end")
    status = arena.client.get(name).status
    if (status.phase, status.retries) != ("Succeeded", 0):
        raise rules.Violation(rules.RIGHT_END, f"{name}: {status.message}\n{arena.lab.log(name)}")


@pytest.fixture(scope="module")
def unbroken_weights(running_lab):
    job = running_lab.submit(
        LIGHTNING, "--replicas", "2", "--autosave", "off", "--", "python", "fit.py", "--pause", "0"
    )
    running_lab.jobkit("wait", job)
    (weights,) = set(re.findall(r"weights (\w{16})", running_lab.log(job)))
    running_lab.client.remove(job, purge=True)
    return weights


@rounds(3, quick=0)
def test_a_stock_trainer_loses_a_host_and_passes_over_no_finished_save(
    lab, arena, unbroken_weights, dice, injected, round_
):
    job = lab.submit(LIGHTNING, "--replicas", "2", "--gpus", "3", "--autosave", "1s", "--", "python", "fit.py")
    lab.once_it_says(job, "periodic save", 2)
    time.sleep(dice.random())  # The moment is the input here.
    if in_a_halt := round_ % 2:
        lab.client.halt(job, wait=False)
    reboot(arena, lab.client.get(job).status.tasks[round_ // 2 % 2].node)
    injected("worker reboots under a stock trainer")
    if in_a_halt:
        lab.client.wait(job, "Halted")
        lab.client.resume(job)
    succeeds_with_no_retry(arena, job)
    rules.judge_autosaves(job, lab.log(job, attempt=1), lab.log(job, attempt=lab.client.get(job).status.attempt))
    assert set(re.findall(r"weights (\w{16})", lab.log(job))) == {unbroken_weights}
    arena.settle()


@rounds(2, quick=0)
def test_a_host_is_lost_while_it_builds_an_environment(lab, arena, dice, injected, tmp_path, round_):
    files = {f"bulky/part_{number}.py": f"name = 'part_{number}'" for number in range(PACKAGE_FILES)}
    wheel(tmp_path / "wheels", "bulky", "1.0", files=files | {"bulky/unique": uuid.uuid4().hex})
    (tmp_path / "requirements.txt").write_text(f"# {uuid.uuid4()}\n--no-index\n--find-links wheels\nbulky\n")
    (tmp_path / "check.py").write_text(CHECK_PACKAGE)
    job = lab.client.submit(load(tmp_path, command=["python", "check.py"], cpus="0.1"))
    built = arena.volume / ENVIRONMENTS / job.spec.packages["worker"]
    # Either while the files are unpacked, or while they are compiled.
    sign = ["*/bulky/part_1.py", "*/bulky/__pycache__"][round_ % 2]
    arena.until(lambda: any(built.with_name(f".{built.name}.partial").glob(sign)), "the build to be under way")
    with hosts.powered_off(arena, lab.client.get(job.name).status.tasks[0].node):
        assert not built.exists()
        injected("worker reboots in the build of an environment")
    succeeds_with_no_retry(arena, job.name)
    assert not built.with_name(f".{built.name}.partial").exists()
    arena.settle()


@rounds(4, quick=0)
def test_an_srun_step_loses_a_host(arena, dice, injected, tmp_path, round_):
    project = shutil.copytree(TRAINER, tmp_path / "project")
    (project / "train.sbatch").write_text(BATCH_SCRIPT)
    job = arena.accept(arena.client.submit(load(project / "train.sbatch", name=arena.enrol(), code=project)))
    arena.trains(job)
    if round_ >= 2:
        arena.hold(job, "save")
        arena.is_held(job)
    # The first task runs the script, and the other only a rank.
    with hosts.powered_off(arena, arena.nodes(job)[round_ % 2]):
        arena.release(job)
        injected("worker reboots under an srun step")
    arena.trains(job, attempt=2)
    arena.settle()


@pytest.mark.slow
@pytest.mark.parametrize("meddler", [killer, garbler])
def test_a_resume_with_changes_runs_only_as_the_changed_job(arena, replicas, proxy, dice, injected, meddler):
    (scheduler,) = replicas(1)
    arena.trains(job := arena.submit(tasks=2, gpus=1))
    client = Client(proxy.kubeconfig)
    with meddler(scheduler, dice, injected), reply_loser(proxy, dice, injected):
        for attempt, gpus in enumerate(dice.sample([2, 3, 4], 3), start=2):
            memory = f"{200 + attempt}Mi"
            client.resume(job, changed(client.halt(job), gpus=gpus, memory=memory))
            arena.trains(job, attempt)
            limits = [pod["spec"]["containers"][0]["resources"]["limits"] for pod in arena.lab.pods(job)]
            assert [(it["nvidia.com/gpu"], it["memory"]) for it in limits] == [(str(gpus), memory)] * 2
            assert arena.job(job).status.attempt == attempt
    arena.settle()
