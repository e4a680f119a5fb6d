import ast
import json
import os
import re
import shutil

import pytest
import urllib3

from tests.lab.shell import link
from tests.support import PROJECT, eventually

CURVES = """
import sys, torch
from torch.utils.tensorboard import SummaryWriter
with SummaryWriter() as writer:
    for step in (1, 2):
        writer.add_scalar("eval/accuracy", float(sys.argv[1]) * step, step)
torch.save({"lr": sys.argv[1]}, "model.pt")
print("saved", torch.load("model.pt")["lr"])
"""


def table(lab, job, *flags):
    return json.loads(lab.jobkit("status", job, "-o", "json", *flags).stdout)["elements"]


def test_each_element_has_its_own_values_folder_log_and_output(lab, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "data.bin").write_bytes(os.urandom(20 << 20))
    script = 'echo {{word}} >mine; cp mine "$JOBKIT_OUTPUT_DIR"; echo "loss={{lr}} $(cat mine) $(wc -c <data.bin)"'
    job = lab.submit(project, "--sweep", "lr=1e-3,0.10", "--sweep", "word=$(id); 'x'", "--metric", "loss", "--", script)
    lines = lab.jobkit("logs", job, "--follow").stdout.splitlines()
    assert sorted(lines) == [f"[{n}/worker-0] loss={lr} $(id); 'x' {20 << 20}" for n, lr in enumerate(("1e-3", "0.10"))]
    lab.jobkit("wait", job)
    assert [row["metric"] for row in table(lab, job)] == ["1e-3", "0.10"]
    assert lab.jobkit("logs", f"{job}.1").stdout.startswith("[worker-0] loss=0.10")
    lab.jobkit("cp", f"{job}:output", tmp_path / "all")
    lab.jobkit("cp", f"{job}.1:code", tmp_path / "code")
    assert sorted(path.parent.name for path in tmp_path.glob("all/*/mine")) == ["0", "1"]
    assert (tmp_path / "code/data.bin").read_bytes() == (project / "data.bin").read_bytes()

    vandal = lab.submit(project, "--array", "0", "--", "echo changed >data.bin")
    assert "--no-share-files" in lab.jobkit("wait", vandal, check=False).stderr
    usage = json.loads(lab.jobkit("du", "-o", "json").stdout)
    assert next(it for it in usage["jobs"] if it["name"] == job)["bytes"] < 1 << 20
    assert re.search(rf"{job} +Succeeded", lab.jobkit("du").stdout)
    lab.jobkit("rm", "--purge", job, vandal)
    assert "add --yes" in lab.jobkit("clean", "--older-than", "0", check=False).stderr
    lab.jobkit("clean", "--older-than", "0", "--yes")
    assert lab.client.volume.usage()["bytes"] < usage["bytes"] - (20 << 20)


@pytest.mark.slow
def test_tensorboard_labels_curves_by_their_values_and_torch_can_save_over_a_shared_file(lab, tmp_path):
    (tmp_path / "train.py").write_text(CURVES)
    (tmp_path / "model.pt").write_bytes(os.urandom(20 << 20))
    job = lab.submit(tmp_path, "--image", "jobkit-workbench", "--sweep", "lr=0.25,1e-1", "--", "python train.py {{lr}}")
    lab.jobkit("wait", job)
    assert re.findall("saved (.*)", lab.log(job)) == ["0.25", "1e-1"]
    assert [row["metric"] for row in table(lab, job, "--metric", "accuracy")] == ["0.5", "0.2"]
    with link("tensorboard", job) as url:

        def runs():
            return {run.split("/")[0] for run in urllib3.request("GET", f"{url}/data/runs").json()}

        eventually(lambda: runs() == {f"{job}.0 lr=0.25", f"{job}.1 lr=1e-1"}, "both runs", pause=1)


@pytest.mark.slow
@pytest.mark.timeout(2400)
def test_a_sweep_of_six_fine_tunes_is_halted_and_resumed_and_repeats_only_its_failure(lab, tmp_path):
    project, steps = shutil.copytree(PROJECT / "examples/finetune", tmp_path / "finetune"), 40
    script = (project / "train.py").read_text().replace("learning_rate=2e-5", "learning_rate=options.lr")
    script = script.replace("per_device_train_batch_size=4", "per_device_train_batch_size=options.bs")
    flags = (
        'parser.add_argument("--lr", type=float)\nparser.add_argument("--bs", type=int)\noptions = parser.parse_args()'
    )
    (project / "train.py").write_text(script.replace("options = parser.parse_args()", flags))
    # One element fails in its first attempt, as with a flaky data server.
    flaky = 'test {{element}}-$JOBKIT_ATTEMPT != 4-1 || { echo "no data" >&2; exit 1; }'
    train = f"python train.py --steps {steps} --log-every 1 --lr {{{{lr}}}} --bs {{{{bs}}}}"
    sweep = ["--sweep", "lr=1e-4,2e-5,5e-6", "--sweep", "bs=2,4", "--at-once", "2", "--metric", "train_loss"]
    model = ["--hf", "sentence-transformers/all-MiniLM-L6-v2", "--grace", "5m"]
    job = lab.submit(project, *model, *sweep, "--", f"{flaky}\n{train}")
    for index in (0, 1):
        lab.once_it_says(f"{job}.{index}", "'loss'", 1)
    assert "warning" not in lab.jobkit("halt", job).stderr
    halted = [row["index"] for row in table(lab, job) if row["phase"] == "Halted" and row["attempts"]]
    assert halted
    lab.jobkit("resume", job)

    def has_ended():
        found = lab.client.get(job)
        assert sum(found.status.array.counts.get(phase, 0) for phase in ("Starting", "Running")) <= 2
        return found.finished

    eventually(has_ended, "the sweep to end", 1800, pause=0.5)
    failed = lab.jobkit("wait", job, check=False)
    assert (failed.returncode, "did not succeed: 4." in failed.stdout, "no data" in failed.stderr) == (1, True, True)
    before = [row["attempts"] for row in table(lab, job)]
    lab.jobkit("resume", job)
    lab.jobkit("wait", job)
    print(lab.jobkit("status", job).stdout)
    rows = table(lab, job)
    assert [row["attempts"] - earlier for row, earlier in zip(rows, before, strict=True)] == [0, 0, 0, 0, 1, 0]
    assert len({float(row["metric"]) for row in rows}) == 6
    logs = [lab.log(f"{job}.{index}") for index in range(6)]
    for log in logs:
        epochs = [ast.literal_eval(line)["epoch"] for line in re.findall(r"\{'loss'.*?\}", log)]
        assert len(epochs) == len(set(epochs)) == steps
        assert re.findall(r"halted and saved at step (\d+)", log) == re.findall(r"resuming from step (\d+)", log)
    assert any("resuming from step" in log for log in logs)
    assert len({re.search(r"weights (\w{16})", log)[1] for log in logs}) == 6


@pytest.mark.side_by_side
def test_what_rm_says_to_do_with_an_elements_files_spares_the_other_elements(lab):
    job = lab.submit("--no-code", "--cpus", "0.1", "--array", "0-2", "--", 'echo result >"$JOBKIT_OUTPUT_DIR/result"')
    folder = lab.client.wait(job).folder

    def left():
        outputs, folders = (lab.client.volume.listing(f"{folder}/{it}")[1:] for it in ("output", "elements"))
        return sorted(entry["name"] for entry in outputs + folders)

    advised = lab.jobkit("rm", f"{job}.1").stdout.partition("To delete them: jobkit ")[2].split()
    assert "of files" in lab.jobkit(*advised, "--dry-run").stdout
    lab.jobkit(*advised)
    assert left() == list("0022")
    assert "/output/1 does not exist" in lab.jobkit("cp", f"{job}:output/1", "/dev/null", check=False).stderr
    lab.client.remove(f"{job}.0")
    assert f"stay in :{folder}" in lab.jobkit("rm", f"{job}.2", "--purge").stderr
    assert (left(), lab.client.find(job)) == (list("00"), None)
    lab.client.volume.delete(folder)
