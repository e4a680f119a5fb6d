"""Programs that know nothing of jobkit, with packages and a model that the lab's hosts could not fetch themselves."""

import ast
import re
from types import SimpleNamespace

import pytest

from jobkit.api import Api
from jobkit_ops.lab.layout import LAB
from tests.lab.faults import hosts
from tests.support import PROJECT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
STOCK = PROJECT / "tests/lab/stock"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
STEPS = 60


def fine_tune(lab, launcher, *flags):
    command = [launcher, "train.py", "--steps", str(STEPS), "--log-every", "1"]
    return lab.submit("examples/finetune", "--hf", MODEL, "--grace", "5m", *flags, "--", *command)


def weights(lab, job):
    lab.jobkit("wait", job)
    (found,) = set(re.findall(r"weights (\w{16})", lab.log(job)))
    return found


def epochs_logged(lab, job, **selection):
    """The Trainer prints no step, but how far it has come in the data tells the steps apart."""
    return [ast.literal_eval(line)["epoch"] for line in re.findall(r"\{'loss'.*?\}", lab.log(job, **selection))]


def halt_twice(lab, job, sign_of_a_step, times):
    """Returns the steps at which it stopped."""
    for attempt in (1, 2):
        lab.once_it_says(job, sign_of_a_step, times, attempt=attempt)
        assert "warning" not in lab.jobkit("halt", job).stderr
        assert lab.client.get(job).phase == "Halted"
        assert not re.search("Traceback|weights [0-9a-f]{16}", lab.log(job))
        lab.jobkit("resume", job)
    lab.jobkit("wait", job)
    log = lab.log(job)
    saved = re.findall(r"halted and saved at step (\d+)", log)
    assert saved == re.findall(r"resuming from step (\d+)", log)
    return saved


@pytest.mark.parametrize(
    ("launcher", "flags"), [("python", []), ("torchrun", ["--replicas", "2"])], ids=["one process", "two tasks"]
)
def test_a_fine_tune_that_is_halted_twice_ends_with_the_weights_of_an_unbroken_run(lab, launcher, flags):
    unbroken = fine_tune(lab, launcher, *flags, "--autosave", "off")
    expected = weights(lab, unbroken)
    job = fine_tune(lab, launcher, *flags)
    assert len(set(halt_twice(lab, job, "'loss'", 3))) == 2
    assert weights(lab, job) == expected
    for task in (task.name for task in lab.client.get(job).status.tasks):
        assert epochs_logged(lab, job, task=task) == epochs_logged(lab, unbroken, task=task)
        assert len(epochs_logged(lab, job, task=task)) == STEPS


@pytest.mark.parametrize(
    ("flags", "options"), [(["--replicas", "2"], []), ([], ["--devices", "2"])], ids=["two nodes", "own ranks"]
)
def test_lightning_runs_every_step_once_across_two_halts(lab, flags, options):
    command = [STOCK / "lightning", *flags, "--", "python", "fit.py", *options]
    expected = weights(lab, lab.submit("--autosave", "off", *command, "--pause", "0"))
    job = lab.submit(*command)
    assert len(set(halt_twice(lab, job, "rank 1 of 2 step", 5))) == 2
    assert weights(lab, job) == expected
    for rank in (0, 1):
        assert re.findall(rf"rank {rank} of 2 step (\d+);", lab.log(job)) == list(map(str, range(120)))


@pytest.mark.parametrize(
    "command",
    [
        "accelerate launch with_accelerate.py",
        "accelerate config default && python -m accelerate.commands.launch with_accelerate.py",
        "torchrun with_accelerate.py",
        "deepspeed with_deepspeed.py",
    ],
)
def test_a_launcher_forms_one_group_with_no_flags(lab, command):
    job = lab.submit(STOCK / "launchers", "--replicas", "2", "--", command)
    lab.jobkit("wait", job)
    assert sorted(re.findall("rank .*, sum .*", lab.log(job))) == ["rank 0 of 2, sum 3", "rank 1 of 2, sum 3"]


def test_a_fine_tune_whose_host_is_powered_off_goes_on_from_its_last_periodic_save(lab):
    expected = weights(lab, fine_tune(lab, "python", "--autosave", "off"))
    job = fine_tune(lab, "python", "--autosave", "3s")
    lab.once_it_says(job, "periodic save", 2)
    arena = SimpleNamespace(admin=Api(str(LAB / "admin.kubeconfig")))
    with hosts.powered_off(arena, lab.client.get(job).status.tasks[0].node):
        assert weights(lab, job) == expected
    assert lab.client.get(job).status.attempts[0].reason == "NodeLost"
    announced = int(re.findall(r"periodic save at step (\d+)", lab.log(job, attempt=1))[-1])
    resumed = int(re.search(r"resuming from step (\d+)", lab.log(job, attempt=2))[1])
    assert announced <= resumed < STEPS
    assert len(epochs_logged(lab, job, attempt=2)) == STEPS - resumed


def test_a_job_that_fails_for_want_of_a_model_or_a_package_is_told_what_helps(lab, tmp_path):
    (tmp_path / "load.py").write_text(
        f"from transformers import AutoConfig\nprint(AutoConfig.from_pretrained({MODEL!r}).model_type)"
    )
    job = lab.submit(tmp_path, "--", "torchrun", "load.py")
    assert f"jobkit resume {job} --code PROJECT_FOLDER" in lab.jobkit("wait", job, check=False).stderr
    (tmp_path / "requirements.txt").write_text("transformers\n")
    lab.jobkit("resume", job, "--code", tmp_path)
    lab.jobkit("wait", job, check=False)
    assert f"jobkit resume {job} --hf NAME" in lab.jobkit("status", job).stdout
    lab.jobkit("resume", job, "--hf", MODEL)
    lab.jobkit("wait", job)
    assert lab.log(job, attempt=3).endswith("bert")


@pytest.mark.parametrize(
    ("command", "advice"),
    [("pip install --retries 0 tqdm", "requirements.txt"), ("python -c 'import wandb; wandb.init()'", "WANDB_MODE")],
    ids=["pip", "wandb"],
)
def test_a_job_that_fails_for_want_of_the_internet_is_told_what_helps(lab, tmp_path, command, advice):
    (tmp_path / "requirements.txt").write_text("wandb\n")
    assert advice in lab.jobkit("wait", lab.submit(tmp_path, "--", command), check=False).stderr
