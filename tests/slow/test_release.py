"""An operator with no clone installs a cluster, and then a newer release. It replaces any lab, and leaves none."""

import re

import pytest

from jobkit import __version__
from jobkit_ops.lab.layout import LAB
from tests.installs import Install, copy_of_the_source, requirement
from tests.lab.portal.visiting import gateway
from tests.lab.shell import Lab
from tests.slow.releases import bring_up, describe_the_lab
from tests.visitor import Visitor

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2700)]
NEWER = "99.0.0"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
COUNT = "echo attempt $JOBKIT_ATTEMPT after $(cat $JOBKIT_CHECKPOINT_DIR/*); echo saved >$JOBKIT_CHECKPOINT_DIR/state"


def raise_the_version(source):
    for path in (source / "jobkit/__init__.py", *source.glob("charts/*/Chart.yaml")):
        path.write_text(re.sub(rf"(version\w*(:| =) \"?){re.escape(__version__)}", rf"\g<1>{NEWER}", path.read_text()))
    with (source / "jobkit_platform/supervisor/task.py").open("a") as supervisor:
        supervisor.write('\nprint("the newer supervisor", flush=True)\n')


def upgrade_under_jobs(lab, install, source, inventory):
    def scheduler_image():
        return lab.admin("-njobkit-system", "get", "deployment/jobkit-scheduler", "-ojsonpath={..image}")

    running, halted = (lab.submit("--no-code", "--gpus", "4", "--", "sh", "-c", f"{COUNT}; sleep 9999") for _ in "12")
    for job in (running, halted):
        lab.once_it_says(job, "attempt 1")
    lab.jobkit("halt", halted)
    image, (pod,) = scheduler_image(), lab.pods(running)
    raise_the_version(source)
    install.run("pip", "install", "--no-deps", source)
    bring_up(install, inventory)

    assert (lab.client.cluster()["version"], scheduler_image() != image) == (NEWER, True)
    assert [each["status"]["containerStatuses"] for each in lab.pods(running)] == [pod["status"]["containerStatuses"]]
    assert lab.client.get(halted).phase == "Halted"
    assert lab.client.halt(running).status.attempt == 1
    for job in (running, halted):
        lab.jobkit("resume", job)
        lab.once_it_says(job, "attempt 2 after saved")
    lab.jobkit("wait", halted, "--for", "running")
    assert "the newer supervisor" in lab.run("kubectl", "logs", lab.pods(halted)[0]["metadata"]["name"]).stdout


def fine_tunes_and_shows_it_in_the_portal(lab, install, source):
    def jobkit(*words):
        return install.run("jobkit", "--kubeconfig", lab.kubeconfig, *words).stdout.strip()

    job = jobkit("submit", source / "examples/finetune", "--hf", MODEL, "--", "python", "train.py", "--steps", "5")
    assert "is Succeeded" in jobkit("wait", job)
    (authority := install.folder / "ca.crt").write_text(gateway(lab)["ca.crt"])
    (visitor := Visitor(gateway(lab)["portalUrl"], str(authority))).get(jobkit("portal", "--print-link"))
    assert job in visitor.get("/jobs").words
    assert "finished 5 steps" in jobkit("logs", job)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_ops_extra_provisions_the_lab(bare_lab, tmp_path, way):
    source, inventory = copy_of_the_source(tmp_path / "source"), tmp_path / "room"
    install = Install(tmp_path / "operator", requirement(way, source, "[ops]"))
    describe_the_lab(install, source, inventory)
    bring_up(install, inventory)
    install.halts_and_resumes(Lab(), LAB / "users/demo.kubeconfig")
    fine_tunes_and_shows_it_in_the_portal(Lab(), install, source)
    install.run("jobkit", "cluster", "doctor", "--inventory", inventory)
    if way == "wheel":
        upgrade_under_jobs(Lab(), install, source, inventory)
