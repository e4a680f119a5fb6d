"""Scripts and launch scripts that were written for Slurm, and know nothing of jobkit."""

import re
import shutil

import pytest

from tests.support import PROJECT, eventually, refusal, run

LIGHTNING = """#!/bin/bash -l
#SBATCH -N 2 --ntasks-per-node=1 --signal=SIGUSR1@90 -t 60
source activate lightning
srun python fit.py
"""
LAUNCH = """
set -e
parts=$(SIZE=3 sbatch --parsable --array=1-3%2 --output=part-%a.txt --wrap 'echo $((SLURM_ARRAY_TASK_ID * SIZE))')
bad=$(sbatch --parsable -J bad --wrap 'exit 4')
sbatch --hold -J held --wrap true | grep -q '^Submitted batch job [0-9]*$'
squeue --noheader --name held --format '%j %t %R'
sbatch --wait --dependency=afterok:$parts,afternotok:$bad total.sbatch >/dev/null
scancel --name held
sacct -n -P -o JobName,State,ExitCode -j $parts,$bad
"""
SUBMITIT = """
import submitit

def describe(number):
    place = submitit.JobEnvironment()
    return number * number, place.array_task_id, place.num_tasks

executor = submitit.AutoExecutor(folder="runs/%j")
executor.update_parameters(timeout_min=10, slurm_array_parallelism=2)
jobs = executor.map_array(describe, [2, 3, 4])
print("results", executor.cluster, [job.result() for job in jobs])
"""
REQUEUE = """#!/bin/bash
#SBATCH --time=1 --signal=B:USR1@57
trap 'echo warned; scontrol requeue $SLURM_JOB_ID' USR1
[ -z "$SLURM_RESTART_COUNT" ] || exec echo "restart $SLURM_RESTART_COUNT"
srun sleep 600 &
wait
"""


def submit(lab, folder, *words):
    result = lab.jobkit("submit", *words, cwd=folder)
    return result.stdout.strip(), result.stderr


def succeeds(lab, job):
    result = lab.jobkit("wait", job, "--timeout", "5m", check=False)
    assert result.returncode == 0, f"{result.stdout}{result.stderr}{lab.log(job)}"
    return lab.log(job)


def halts_and_resumes(lab, job, steps):
    lab.once_it_says(job, "rank 1 of 2 step", 5)
    assert "SaveFailed" not in lab.jobkit("halt", job).stderr
    assert lab.client.get(job).phase == "Halted"
    before = lab.log(job)
    assert f"step {steps - 1};" not in before
    lab.jobkit("resume", job)
    log = succeeds(lab, job)
    for rank in (0, 1):
        assert re.findall(rf"rank {rank} of 2 step (\d+);", log) == list(map(str, range(steps)))
    return before, log


@pytest.mark.side_by_side
def test_srun_torchrun_on_two_nodes_halts_and_resumes(lab, tmp_path):
    project = shutil.copytree(PROJECT / "examples/slurm", tmp_path / "project")
    (script := project / "train.sbatch").write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    job, remarks = submit(lab, project, "train.sbatch", "--", "--steps", "70")
    assert "batch is no virtual cluster" in remarks
    before, log = halts_and_resumes(lab, job, 70)
    assert (before.count("jobkit: skipped"), "the script has ended" in before) == (1, False)
    assert "found y = 3.00x + 1.00" in log
    lab.jobkit("cp", f"{job}:code/logs/line-{lab.client.get(job).number}.out", tmp_path / "out")
    assert re.search(r"(?s)step 0;.*step 69;.*the script has ended\n$", (tmp_path / "out").read_text())


@pytest.mark.slow
def test_srun_python_under_lightning_halts_and_resumes(lab, tmp_path):
    project = shutil.copytree(PROJECT / "tests/lab/stock/lightning", tmp_path / "project")
    (fit := project / "fit.py").write_text(
        fit.read_text().replace("max_epochs=4", "max_epochs=4, num_nodes=2, devices=1")
    )
    (project / "fit.slurm").write_text(LIGHTNING)
    halts_and_resumes(lab, submit(lab, project, "fit.slurm")[0], 120)


@pytest.mark.slow
def test_a_launch_script_chains_an_array_and_a_job_that_reads_its_files(lab, tmp_path):
    (tmp_path / "total.sbatch").write_text("#!/bin/sh\n#SBATCH -p default\necho total $(cat part-*.txt)\n")
    lab.jobkit("slurm", "install", commands := tmp_path / ".bin")
    shell = {"env": {"KUBECONFIG": str(lab.kubeconfig)}, "cwd": tmp_path}
    result = run("bash", "-c", f"PATH={commands}:$PATH\n{LAUNCH}", **shell)
    assert sorted(result.stdout.splitlines()) == [
        "bad|FAILED|4:0",
        "held PD (JobHeldUser)",
        *["wrap|COMPLETED|0:0"] * 3,
    ]
    assert (result.stderr, lab.log("total")) == ("", "total 3 6 9")
    eventually(lambda: lab.client.get("held").phase == "Killed")
    assert "no job with the number 1" in refusal(
        run(commands / "sbatch", "-d", "afterok:1", "total.sbatch", check=False, **shell)
    )


@pytest.mark.slow
def test_a_script_that_is_warned_of_its_limit_requeues_itself(lab, tmp_path):
    (tmp_path / "job").write_text(REQUEUE)
    log = succeeds(lab, submit(lab, tmp_path, "job")[0])
    assert re.findall("warned|restart .*", log) == ["warned", "restart 1"]


@pytest.mark.slow
def test_the_operator_maps_an_old_partition(lab, tmp_path):
    (tmp_path / "job").write_text(
        "#!/bin/sh\n#SBATCH -p scavenge --gres=gpu:simulated-gpu:1\necho $SLURM_JOB_PARTITION\n"
    )
    lab.site("--tags", "scheduler", scheduler_slurm_names={"scavenge": {"priority": -1}})
    try:
        job, remarks = submit(lab, tmp_path, "job")
        spec = lab.client.get(job).spec
        assert (spec.priority, spec.roles[0].sku, "warning" in remarks) == (-1, "Simulated-GPU", False)
        assert succeeds(lab, job).endswith("scavenge")
    finally:
        lab.site("--tags", "scheduler")


@pytest.mark.slow
def test_submitit_maps_an_array_from_a_shell(lab, tmp_path):
    (tmp_path / "requirements.txt").write_text("submitit\n")
    (tmp_path / "sweep.py").write_text(SUBMITIT)
    result = lab.jobkit(
        "shell", tmp_path, "--name", "launcher", "--slurm", "--cpus", "0.5", stdin="python sweep.py; exit\n"
    )
    assert "results slurm [(4, '0', 1), (9, '1', 1), (16, '2', 1)]" in result.stdout
