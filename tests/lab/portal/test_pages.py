"""Every page, wide and narrow, light and dark. Set SCREENSHOTS to a folder to look at them."""

import shutil

import pytest

from tests.job_files import FILES
from tests.lab.browser import chromium
from tests.lab.portal.visiting import flaws, follow, page_for, press, shows
from tests.support import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
BUSY = """
import os, time
metrics = open(os.environ["JOBKIT_OUTPUT_DIR"] + "/metrics.csv", "a")
kept = []
def train_step(step):
    kept.append(bytearray(b"x" * 300_000) if step < 300 else None)
    sum(range(200_000 * (1 + step // 50 % 3)))
    time.sleep(0.1)
for step in range(100_000):
    train_step(step)
    done = step % 20 + 1
    bar = "█" * done + " " * (20 - done)
    line = f"epoch {step // 20}: {5 * done:3}%|{bar}| loss {2 / (1 + step / 40):.3f}"
    print("\\r" + line, end="\\n" * (done == 20), flush=True)
"""
PIPELINE = """
name: speech
steps:
  prepare: {command: echo prepared, cpus: 0.1}
  train: {command: sleep 10000, after: prepare, cpus: 0.1, gpus: 1}
  evaluate: {command: echo done, after: train, cpus: 0.1}
"""
PAGES = {
    "home": "/",
    "jobs": "/jobs",
    "jobs-none": "/jobs?q=nothing",
    "running": "/jobs/resnet",
    "queued": "/jobs/llama-finetune",
    "failed": "/jobs/tokenise",
    "sweep": "/jobs/lr-search",
    "pipeline": "/pipelines/speech",
    "logs": "/jobs/resnet/logs",
    "search": "/jobs/resnet/logs?q=epoch+1",
    "use": "/jobs/resnet/use",
    "stacks": "/jobs/resnet/stacks",
    "resume": "/jobs/tokenise/resume",
    "clone": "/jobs/resnet/clone",
    "submit": "/submit",
    "apps": "/apps",
    "waiting": "/open/notebook",
    "terminal": "/open/terminal",
    "files": "/files?path=jobs",
    "file": "/files?path=portal-test/train.py",
    "space": "/files/space",
    "usage": "/usage",
    "profile": "/profile",
    "code": "/cli",
    "missing": "/jobs/resnt",
    **{f"admin-{name}": f"/admin/{name}" for name in ("jobs", "queue", "nodes", "users", "log")},
    "admin-user": "/admin/users/guest",
    "admin-job": "/admin/jobs/guest/bert",
}


@pytest.fixture
def busy(lab, guest, visitor, tmp_path):
    (tmp_path / "train.py").write_text(BUSY)
    small = ("--cpus", "0.1", "--memory", "300Mi")
    lab.submit(tmp_path, "--name", "resnet", "--replicas", "2", "--gpus", "2", *small, "--", "python", "train.py")
    lab.once_it_says("resnet", "epoch 1")
    lab.jobkit("halt", "resnet")
    lab.jobkit("resume", "resnet")
    guest.submit("--no-code", "--name", "bert", "--gpus", "2", *small, "--", "sleep", "10000")
    visitor.post("/admin/jobs", action="priority", job="guest/bert", priority=5)
    lab.submit(
        "--no-code", "--name", "tokenise", "--retries", "0", *small, "--", "python", "-c", "import sentencepiece"
    )
    lab.submit(
        "--no-code",
        "--name",
        "lr-search",
        "--sweep",
        "lr=0.1,0.01,0.001",
        "--metric",
        "loss",
        *small,
        "--",
        "echo loss={{lr}}",
    )
    assert "Submitted speech" in visitor.post("/submit", pasted=PIPELINE, do="submit").words
    visitor.post("/apps/shell", cpus="0.1")
    for name, phase in (("tokenise", None), ("lr-search", None), ("speech-train", "Running"), ("terminal", "Running")):
        lab.client.wait(name, phase)
    lab.submit("--no-code", "--name", "llama-finetune", "--replicas", "2", "--gpus", "4", *small, "--", "sleep", "1")
    visitor.post("/apps/notebook", gpus=4)
    lab.client.volume.upload(tmp_path / "train.py", "portal-test/")
    eventually(lambda: sum(len(it["points"]) for it in lab.client.stats("resnet")["history"]) > 5, seconds=400, pause=5)
    yield
    lab.client.volume.delete("portal-test", force=True)


def test_every_page_is_accessible_and_fits(lab, busy):
    found = []
    with chromium() as browser:
        for size, look, scheme in (((1280, 940), "wide", "light"), ((375, 700), "narrow", "dark")):
            page = page_for(lab, browser, *size, color_scheme=scheme)
            for name, address in PAGES.items():
                assert page.goto(address).status == (404 if name == "missing" else 200), address
                if name == "terminal":
                    shows(page, "#connection", "Connected")
                found += flaws(page, f"{look}-{name}")
            page.goto(f"/files/download?path={lab.client.get('resnet').output_folder}")
            shows(page, "main", "resnet is writing")
            found += flaws(page, f"{look}-being-written")
            page.goto("/submit")
            page.get_by_text("Use a job file").click()
            page.get_by_label("Paste it").fill("command: python train.py\nreplicas: 2\ngpus: 16")
            press(page, "Check")
            shows(page, "#outcome", "can never fit")
            found += flaws(page, f"{look}-checked")
            page.goto("/jobs/resnet")
            press(page, "Kill")
            found += flaws(page, f"{look}-confirm")
            press(page, "Sign out")
            found += flaws(page, f"{look}-signed-out") + page.problems
    assert found == []


def test_a_list_keeps_its_ticks_as_it_changes_and_acts_on_many(lab, tmp_path):
    with chromium() as browser:
        (page := page_for(lab, browser)).goto("/jobs?q=many")
        for name in ("many-1", "many-2", "many-3"):
            lab.submit("--no-code", "--name", name, "--cpus", "0.1", "--", "sleep", "1000")
            page.get_by_label(f"Select {name}").set_checked(name != "many-2")
        press(page, "Halt")
        shows(page, ".chips", "Halted 2")
        assert [lab.client.get(f"many-{number}").spec.suspend for number in (1, 2, 3)] == [True, False, True]
        follow(page, "many-1")
        follow(page, "Resume with changes")
        page.get_by_label("Memory per task").fill("lots")
        press(page, "Resume with these changes")
        shows(page, "[role=alert]", "memory")
        page.get_by_label("Memory per task").fill("200Mi")
        press(page, "Resume with these changes")
        shows(page, "h1", "Running")
        follow(page, "Clone")
        page.locator("[name=command]").fill("echo cloned")
        press(page, "Submit the clone")
        shows(page, "h1", "Succeeded")
        shows(page, "dl", "0.2 GiB")
        (tmp_path / "sent/inner").mkdir(parents=True)
        (tmp_path / "sent/inner/a.txt").write_text("uploaded")
        lab.jobkit("cp", "README.md", ":earlier")
        page.goto("/files")
        page.get_by_label("Select earlier").check()
        page.get_by_label("Upload a folder").set_input_files(tmp_path / "sent")
        page.get_by_label("Select sent").check()
        assert page.get_by_label("Select earlier").is_checked()
        assert lab.client.volume.read("sent/inner/a.txt") == b"uploaded"
        page.get_by_label("Select earlier").uncheck()
        press(page, "Delete selected")
        press(page, "Delete")
        shows(page, "[role=status]", "Deleted sent.")
        assert page.problems == []
    lab.jobkit("rm", ":earlier")


@pytest.mark.parametrize("file", FILES, ids=lambda path: path.name)
def test_a_job_file_gives_the_same_job_pasted_or_uploaded(visitor, file):
    pasted = visitor.post("/submit", pasted=file.read_text().replace("\n", "\r\n"))
    uploaded = visitor.request("POST", "/submit", files={"job-file": (file.name, file.read_text().encode("utf-16"))})
    assert "kind: TrainingJob" in pasted.words
    assert "kind: TrainingJob" in uploaded.words


def test_code_comes_from_a_folder_an_archive_or_the_volume_and_its_secrets_stay_off_the_volume(lab, visitor, tmp_path):
    files = {"run.sh": "#!/bin/sh\ncat sub/word .env", "sub/word": "hello\n", ".env": "API_KEY=s3cr3t-value"}
    for name, text in files.items():
        (tmp_path / "proj" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "proj" / name).write_text(text)
    archive = (tmp_path / shutil.make_archive(tmp_path / "code", "zip", tmp_path / "proj")).read_bytes()
    lab.client.volume.upload(tmp_path / "proj/sub", "portal-test/")
    form = {"do": "submit", "cpus": "0.1"}
    for name, more, parts in (
        ("proj", {"command": "./run.sh"}, [("folder", (f"proj/{name}", text)) for name, text in files.items()]),
        ("zipped", {"command": "sh run.sh", "name": "zipped"}, [("code", ("code.zip", archive))]),
        ("sub", {"command": "cat word", "from-folder": "portal-test/sub"}, None),
        ("script", {"pasted": "#!/bin/bash\r\n#SBATCH -J script\r\ncat word\r\n"}, [("code", ("word", "hello"))]),
    ):
        assert f"Submitted {name}" in visitor.request("POST", "/submit", data=form | more, files=parts).words
        assert lab.client.wait(name).phase == "Succeeded"
        assert "hello" in lab.log(name)
    lab.client.volume.delete("portal-test", force=True)
    assert (
        lab.ssh("control1", "grep -rl s3cr3t-value /mnt/shared/jobkit-volumes/user-demo-*/.jobkit/blobs", check=False)
        == ""
    )
