"""Real PyTorch on two hosts."""

import re

import pytest

pytestmark = pytest.mark.side_by_side
TRAIN = "train.py --log-every 1 --save-every 100000"


def steps_in(log):
    return [int(step) for step in re.findall(r"^step (\d+) ", log, re.M)]


def test_a_resumed_job_goes_on_from_its_step_and_ends_as_if_it_had_never_stopped(lab, tmp_path):
    command = ["examples/ddp", "--", "python", *TRAIN.split(), "--steps", "400"]
    job = lab.submit(*command)
    lab.once_it_says(job, "step 5 ")
    assert {pod["spec"]["nodeName"] for pod in lab.pods(job)} == {"worker1", "worker2"}
    uninterrupted = lab.submit(*command, "--step-seconds", "0")
    assert lab.client.get(uninterrupted).phase == "Queued"

    assert "warning" not in lab.jobkit("halt", job).stderr
    assert lab.pods(job) == []
    # This job needs all eight GPUs, so it can only run on those that the halt gave back.
    lab.jobkit("wait", uninterrupted)
    assert lab.client.get(job).phase == "Halted"
    lab.jobkit("resume", job)
    lab.jobkit("wait", job)

    for task in ("worker-0", "worker-1"):
        first, second = (lab.log(job, task=task, attempt=attempt) for attempt in (1, 2))
        saved = int(re.search(r"saved step (\d+)", first)[1])
        assert 0 < saved < 400
        assert f"starting after step {saved}\n" in second
        assert (steps_in(first), steps_in(second)) == (list(range(1, saved + 1)), list(range(saved + 1, 401)))
    (weights,) = {re.search(r"weights (\w+)", lab.log(name))[1] for name in (job, uninterrupted)}
    assert f"[worker-1] finished 400 steps, weights {weights}" in lab.jobkit("logs", job).stdout
    for name in (job, uninterrupted):
        lab.jobkit("cp", f"{name}:output/model.pt", tmp_path / name)
    assert (tmp_path / job).read_bytes() == (tmp_path / uninterrupted).read_bytes()


@pytest.mark.parametrize(
    ("command", "ranks"),
    [
        (["bash", "-c", f"python {TRAIN} --steps 100000; echo second command"], 2),
        pytest.param(
            ["torchrun", "--nproc-per-node", "2", *TRAIN.split(), "--steps", "100000"], 4, marks=pytest.mark.slow
        ),
    ],
    ids=["bash", "torchrun"],
)
def test_a_halt_reaches_every_rank_under_a_launcher(lab, command, ranks):
    job = lab.submit("examples/ddp", "--", *command)
    lab.once_it_says(job, "step 3 ", ranks)
    assert "warning" not in lab.jobkit("halt", job).stderr
    assert lab.client.get(job).phase == "Halted"
    log = lab.log(job)
    saved = re.findall(r"saved step (\d+)", log)
    assert saved == saved[:1] * ranks
    assert "Traceback" not in log and "second command" not in log
    lab.jobkit("resume", job)
    lab.once_it_says(job, f"starting after step {saved[0]}", ranks)
    lab.jobkit("kill", job)
    assert (lab.client.get(job).phase, lab.pods(job)) == ("Killed", [])


def test_the_user_is_told_of_a_grace_time_that_ran_out_and_of_no_checkpoint(lab):
    job = lab.submit("--no-code", "--", "bash", "-c", "trap '' TERM; echo up; sleep 1000")
    lab.once_it_says(job, "up")
    told = lab.jobkit("halt", job, "--grace", "3s").stderr
    assert "grace time of 3 s ran out" in told and "no checkpoint" in told
    assert (lab.client.get(job).phase, lab.pods(job)) == ("Halted", [])


def test_a_program_that_knows_nothing_of_halts_resumes_with_its_own_code_and_files(lab, tmp_path):
    (tmp_path / "run.sh").write_text(
        'echo "first version, found $(cat state)"; echo saved > state; echo up; sleep 1000'
    )
    job = lab.submit(tmp_path, "--", "sh", "run.sh")
    lab.once_it_says(job, "up")
    lab.jobkit("halt", job)
    (tmp_path / "run.sh").write_text("echo second version")
    lab.jobkit("wait", lab.submit(tmp_path, "--", "sh", "run.sh"))
    lab.jobkit("resume", job)
    lab.once_it_says(job, "first version, found saved")


def test_kill_ends_a_halt_that_hangs(lab):
    job = lab.submit("--no-code", "--grace", "2h", "--", "bash", "-c", "trap '' TERM; echo up; sleep 10000")
    lab.once_it_says(job, "up")
    lab.jobkit("halt", job, "--no-wait")
    lab.once_it_says(job, "asked the task to stop")
    lab.jobkit("kill", job)
    assert (lab.client.get(job).phase, lab.pods(job)) == ("Killed", [])
