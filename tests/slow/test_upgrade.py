"""A cluster of the first release, with work in every state, is upgraded as CHANGELOG.md says.

It replaces any lab, and leaves none.
"""

import json
import re
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import requests
import yaml

from jobkit import __version__
from jobkit_ops.lab import control
from jobkit_ops.lab.layout import LAB
from tests.installs import Install, copy_of_the_source, requirement, source_of_the_first_release
from tests.lab.portal.visiting import visitor_for
from tests.lab.shell import Lab
from tests.slow.releases import bring_up, describe_the_lab, lab_settings
from tests.support import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2700)]
KUBECONFIG = LAB / "users/demo.kubeconfig"
SMALL = ("--cpus", "0.1", "--memory", "100Mi")
# It counts on from its checkpoint.
COUNT = """
step=$(cat $JOBKIT_CHECKPOINT_DIR/$RANK 2>/dev/null || echo 0)
trap 'stop=1' TERM
while [ -z "$stop" ] && [ ! -e $JOBKIT_VOLUME/finish-$JOBKIT_JOB ]; do
  echo "step $((step += 1));"
  sleep 1
done
echo $step >$JOBKIT_CHECKPOINT_DIR/$RANK
"""
WAIT_THEN = "until [ -e $JOBKIT_VOLUME/finish-steps ]; do sleep 1; done; echo made >$JOBKIT_OUTPUT_DIR/file"
PIPELINE = {
    "cpus": 0.1,
    "memory": "100Mi",
    "steps": {
        "first": {"command": f"echo begun; {WAIT_THEN}"},
        "second": {"after": "first", "command": "echo it was $(cat $JOBKIT_INPUT_FIRST/file)"},
    },
}
EXPORT = """
import os, torch
class Double(torch.nn.Module):
    def forward(self, x): return x * 2
program = torch.export.export(Double(), (torch.ones(2, 1),), dynamic_shapes=({0: torch.export.Dim("batch")},))
torch.export.save(program, os.environ["JOBKIT_OUTPUT_DIR"] + "/model.pt2")
"""


class Cli:
    def __init__(self, install):
        self.install = install

    def __call__(self, *words):
        return self.install.run("jobkit", "--kubeconfig", KUBECONFIG, *words).stdout.strip()

    def once_it_says(self, job, text):
        def said():
            return text in self.install.run("jobkit", "--kubeconfig", KUBECONFIG, "logs", job, check=False).stdout

        eventually(said, f"{job} to say {text!r}", 300, pause=1)

    def count(self, name, project):
        self("submit", project, "--name", name, "--replicas", "2", "--gpus", "1", *SMALL, "--", "sh", "count.sh")
        self.once_it_says(name, "step 2;")

    @contextmanager
    def notebook(self, *flags):
        """Yields a function that asks Jupyter for its files."""
        command = [self.install.programs / "jobkit", "--kubeconfig", KUBECONFIG, "notebook", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=self.install.folder) as process:
            try:
                address, token = process.stdout.readline().strip().split("/lab?token=")
                options = {"headers": {"Authorization": f"token {token}"}, "timeout": 120}
                yield lambda method, name, **more: requests.request(
                    method, f"{address}/api/contents/{name}", **options, **more
                )
            finally:
                process.terminate()


def containers(lab, *jobs):
    return {job: lab.containers(job) for job in jobs}


def doubles(endpoint, folder):
    (folder / "ca.crt").write_text(endpoint["ca"])
    options = {"headers": {"Authorization": f"Bearer {endpoint['token']}"}, "verify": folder / "ca.crt", "timeout": 60}
    reply = requests.post(endpoint["url"], json={"instances": [[21]]}, **options)
    return reply.ok and reply.json() == {"predictions": [[42]]}


def start_work(old, folder):
    """Returns the served model's endpoint."""
    (project := folder / "project").mkdir()
    (project / "count.sh").write_text(COUNT)
    (project / "pipeline.yaml").write_text(yaml.safe_dump(PIPELINE))
    for name in ("running", "halted"):
        old.count(name, project)
    old("halt", "halted")
    old("submit", project / "pipeline.yaml", "--name", "steps")
    old.once_it_says("steps-first", "begun")
    with old.notebook("--cpus", "0.5") as files:
        files("PUT", "kept.txt", json={"type": "file", "format": "text", "content": "kept"}).raise_for_status()
    old("halt", "notebook")
    old("wait", old("submit", "--no-code", "--name", "export", "--cpus", "0.5", "--", "python", "-c", EXPORT))
    old("serve", "export:output", "--name", "model", "--cpus", "0.2")
    endpoint = json.loads(old("endpoint", "model", "-o", "json"))
    eventually(lambda: doubles(endpoint, folder), "the model to answer", pause=1)
    return endpoint


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    return tmp_path_factory.mktemp("upgrade") / "room"


@pytest.fixture(scope="module")
def upgraded(lab_is_ours, inventory):
    folder = inventory.parent
    first, present = source_of_the_first_release(folder / "first"), copy_of_the_source(folder / "present")
    old = Install(folder / "old", requirement("wheel", first, "[ops]"), first)
    control.down()
    control.up()
    describe_the_lab(old, first, inventory)
    bring_up(old, inventory)
    endpoint = start_work(Cli(old), folder)
    old.run("jobkit", "cluster", "backup", "--inventory", inventory)  # Every real cluster has last night's.
    before = containers(Lab(), "running", "steps-first", "model"), KUBECONFIG.read_text()

    new = Install(folder / "new", requirement("wheel", present, "[ops]"))
    # The old inventory stays as it is. The new parts need some settings only because the hosts are containers.
    added = {name: value for name, value in lab_settings(present).items() if name not in lab_settings(first)}
    (inventory / "group_vars/all/the_newer_lab.yml").write_text(yaml.safe_dump(added))
    bring_up(new, inventory)
    return SimpleNamespace(
        old=Cli(old), new=Cli(new), lab=Lab(), folder=folder, inventory=inventory, endpoint=endpoint, before=before
    )


def test_nothing_that_ran_was_restarted_and_the_users_credential_is_the_same(upgraded):
    assert upgraded.lab.client.cluster()["version"] == __version__
    assert (containers(upgraded.lab, *upgraded.before[0]), KUBECONFIG.read_text()) == upgraded.before


@pytest.mark.parametrize(("job", "cli"), [("running", "old"), ("halted", "new")])
def test_a_gang_goes_on_from_its_checkpoint_and_runs_each_step_once(upgraded, job, cli):
    jobkit, lab = getattr(upgraded, cli), upgraded.lab
    assert lab.client.get(job).phase == job.title()
    if job == "running":
        jobkit("halt", job)
    jobkit("resume", job)
    lab.once_it_says(job, "step", 4, attempt=2)
    jobkit("cp", upgraded.folder / "project/count.sh", f":finish-{job}")
    assert "is Succeeded" in jobkit("wait", job)
    for task in ("worker-0", "worker-1"):
        steps = re.findall(r"step (\d+);", jobkit("logs", job, "--task", task))
        assert len(steps) > 2 and list(map(int, steps)) == list(range(1, len(steps) + 1))


def test_the_pipelines_next_step_reads_what_the_first_made(upgraded):
    upgraded.new("cp", upgraded.folder / "project/count.sh", ":finish-steps")
    upgraded.new("wait", "steps")
    assert "it was made" in upgraded.new("logs", "steps-second")


@pytest.mark.parametrize("cli", ["new", "old"])
def test_the_halted_notebook_opens_with_its_files(upgraded, cli):
    jobkit = getattr(upgraded, cli)
    with jobkit.notebook() as files:
        assert files("GET", "kept.txt").json()["content"] == "kept"
    jobkit("halt", "notebook")


def test_the_model_answers_at_its_address_also_after_a_halt(upgraded):
    assert doubles(upgraded.endpoint, upgraded.folder)
    upgraded.new("halt", "model")
    upgraded.new("resume", "model")
    eventually(lambda: doubles(upgraded.endpoint, upgraded.folder), "the model to answer", 300, pause=1)


def test_the_released_cli_still_works(upgraded):
    old, folder = upgraded.old, upgraded.folder
    old.install.halts_and_resumes(upgraded.lab, KUBECONFIG)
    old("cp", folder / "project", ":sent")
    old("cp", ":sent", folder / "fetched")
    assert (folder / "fetched/count.sh").read_text() == COUNT
    assert "sent" in old("ls", ":")
    assert "export" in old("ls") and "Succeeded" in old("status", "export")
    assert old("exec", "model", "--", "echo", "inside") == "inside"
    assert "worker1" in old("top") and "demo" in old("usage")


def test_the_new_parts_serve_and_a_second_run_changes_nothing(upgraded):
    assert "halted" in visitor_for(upgraded.lab).get("/jobs").words
    cluster = ("jobkit", "cluster")
    upgraded.new.install.run(*cluster, "doctor", "--inventory", upgraded.inventory)
    assert "Nothing to change" in upgraded.new.install.run(*cluster, "up", "--check", "-i", upgraded.inventory).stderr
