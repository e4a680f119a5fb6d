"""An operator with no clone installs a cluster, and then a newer release. It replaces any lab, and leaves none."""

import re

import pytest
import yaml

from jobkit import __version__
from jobkit_ops.lab import control, requirements
from jobkit_ops.lab.layout import HOSTS, LAB
from tests.installs import Install, copy_of_the_source, requirement
from tests.lab.shell import Lab
from tests.support import PROJECT, cannot_run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
NEWER = "99.0.0"
COUNT = "echo attempt $JOBKIT_ATTEMPT after $(cat $JOBKIT_CHECKPOINT_DIR/*); echo saved >$JOBKIT_CHECKPOINT_DIR/state"


@pytest.fixture
def bare_lab():
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    control.down()
    control.up()
    yield
    control.down()


def describe_the_lab(install, inventory):
    """What `init` writes, and over that what the lab needs: it has its own mount, and its hosts are containers."""
    install.run("jobkit", "cluster", "init", inventory, *(f"{host.name}={host.address}" for host in HOSTS))
    (inventory / "hosts.yml").write_text((PROJECT / "inventories/lab/hosts.yml").read_text())
    settings = yaml.safe_load((PROJECT / "inventories/lab/group_vars/all.yml").read_text()) | {"lab_dir": str(LAB)}
    (inventory / "group_vars/all/the_lab.yml").write_text(yaml.safe_dump(settings))


def bring_up(install, inventory):
    install.run("python", "-m", "jobkit_ops.bundle", "build", "--folder", inventory / "state/bundle")
    install.run("jobkit", "cluster", "up", "--inventory", inventory)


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


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_ops_extra_provisions_the_lab(bare_lab, tmp_path, way):
    source, inventory = copy_of_the_source(tmp_path / "source"), tmp_path / "room"
    install = Install(tmp_path / "operator", requirement(way, source, "[ops]"))
    describe_the_lab(install, inventory)
    bring_up(install, inventory)
    install.halts_and_resumes(Lab(), LAB / "users/demo.kubeconfig")
    install.run("jobkit", "cluster", "doctor", "--inventory", inventory)
    if way == "wheel":
        upgrade_under_jobs(Lab(), install, source, inventory)
