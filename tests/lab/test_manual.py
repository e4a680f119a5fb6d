"""The manual's sessions, typed into the lab as they are printed."""

import re
import sys

import pytest

from tests.support import PROJECT, run

pytestmark = pytest.mark.slow


def block(page, containing):
    blocks = re.findall(r"^```\w+\n(.*?)^```", (PROJECT / page).read_text(), re.M | re.S)
    (found,) = (text for text in blocks if containing in text)
    return found


@pytest.fixture
def shell(lab, tmp_path):
    """In a reader's folder, which has the examples and some data."""
    (tmp_path / "examples").symlink_to(PROJECT / "examples")
    (tmp_path / "imagenet").mkdir()
    (tmp_path / "imagenet/picture").write_text("pixels")
    return lambda script: run("bash", "-ec", f". {PROJECT}/.lab/env\nexec 2>&1\n{script}", cwd=tmp_path).stdout


def follow_transcript(shell, transcript):
    """Each command prints the lines that are shown, but for numbers and checksums."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", transcript, re.M):
        printed = shell(command)
        for line in shown.splitlines():
            assert re.search(re.sub(r"[0-9a-f]{16}|\d+", "[0-9a-f]+", re.escape(line)), printed), (command, printed)


def test_the_readmes_transcript_and_copying_files(lab, shell, tmp_path):
    follow_transcript(shell, block("README.md", "$ jobkit halt"))
    shell("jobkit wait $(jobkit submit examples/ddp 2>/dev/null)")
    shell(block("docs/files.md", "jobkit cp imagenet"))
    assert any(path.stat().st_size for path in (tmp_path / "checkpoints").rglob("*") if path.is_file())
    assert "picture" in lab.jobkit("ls", ":data/imagenet").stdout


def test_the_python_api(shell, tmp_path):
    (tmp_path / "sample.py").write_text(block("docs/jobs.md", "client.halt"))
    assert shell(f"{sys.executable} sample.py") == "Succeeded\n"


def test_plain_kubectl(lab, shell):
    shell(block("docs/training-job.md", "kubectl patch"))
    assert lab.client.get("hello").spec.suspend


def test_a_pipeline_and_serving_its_model(shell):
    follow_transcript(shell, block("docs/workflow.md", "$ jobkit submit examples/pipeline"))
    assert '"predictions"' in shell(block("docs/workflow.md", "jobkit endpoint"))


def test_an_operators_first_job_and_a_users_first_questions(shell, tmp_path):
    users = tmp_path / "inventories/mine/state/users"
    users.mkdir(parents=True)
    (users / "trainer.kubeconfig").symlink_to(PROJECT / ".lab/users/demo.kubeconfig")
    assert "finished 600 steps" in shell(block("docs/install.md", "jobkit logs"))
    assert "finished 600 steps" in shell(block("docs/troubleshooting.md", "jobkit status"))
