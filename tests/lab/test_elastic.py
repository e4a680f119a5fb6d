"""AdaptDL on worker2, from its first install to its removal."""

import json
import re

import pytest

from tests.lab.operating import DEMO_IMAGES, ELASTIC, ELASTIC_ROLES, PAUSE, cluster, faults
from tests.support import PROJECT, eventually, molecule, refusal

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
CRASHES_ONCE = """
import os, time, adaptdl.checkpoint, adaptdl.env, adaptdl.torch as adl
adl.init_process_group("gloo")
loader = adl.AdaptiveDataLoader(list(range(40)), batch_size=4)
class Fragile(adaptdl.checkpoint.State):
    def save(self, file):
        if epoch == 2:
            raise OSError("no room")
fragile = Fragile("fragile")
os.makedirs("/adaptdl/checkpoint/checkpoint-0/mine", exist_ok=True)
for epoch in adl.remaining_epochs_until(8):
    print("epoch", epoch)
    for batch in loader:
        time.sleep(0.4)  # Each epoch outlasts the time between two saves.
    if epoch == 5 and adaptdl.env.num_restarts() == 0:
        os._exit(1)
"""


@pytest.fixture(scope="module")
def elastic_lab(running_lab):
    assert "no elastic nodes" in refusal(running_lab.jobkit("submit", "examples/adaptdl_bert", check=False))
    pinned = {"roles": {"worker": {"template": {"spec": {"containers": [{"name": "main"}], "nodeName": "worker2"}}}}}
    (file := PROJECT / ".lab/on-worker2.json").write_text(json.dumps(pinned))
    fixed = running_lab.submit(file, "--no-code", "--", "sleep", "10000")
    running_lab.client.wait(fixed, "Running")
    try:
        molecule("elastic")
        status = running_lab.client.get(fixed).status
        assert (status.phase, status.attempt, status.retries) == ("Queued", 1, 0)
        running_lab.client.remove(fixed, purge=True)
        yield
    finally:
        running_lab.site(ELASTIC_ROLES)


@pytest.fixture
def lab(elastic_lab, lab):
    return lab


def losses(lab, job, moment, **selection):
    return [float(loss) for loss in re.findall(rf"^{moment}.*: loss (\S+)$", lab.log(job, **selection), re.M)]


def test_hello_world_is_built_on_the_trainer_image_and_its_file_is_fetched(lab, tmp_path):
    job = lab.submit("examples/adaptdl_hello")
    lab.jobkit("wait", job)
    lab.jobkit("cp", f"{job}:/adaptdl/share/greeting.txt", tmp_path)
    assert (tmp_path / "greeting.txt").read_text() == "Hello from user-demo/hello\n"
    assert lab.jobkit("logs", job).stdout == "[replica-0] Hello from user-demo/hello\n"
    assert f"{DEMO_IMAGES}/hello@sha256:" in lab.jobkit("status", job).stdout
    assert "hello" not in cluster("clean-registry", "--keep-days", "0", "--check").stdout
    assert not faults("-i", "inventories/lab-elastic")


def test_bert_is_rescaled_halted_and_resumed_and_its_loss_carries_on(lab):
    job = lab.submit("examples/adaptdl_bert", "--", "python3", "train.py", "--epochs", "100000")
    lab.once_it_says(job, "starting 1 replica(s)")
    lab.once_it_says(job, "starting 2 replica(s)")
    lab.once_it_says(job, "epoch", 2, attempt=2)
    assert re.search(r"bert +Running +2/2 +2 +2 .*1 restarts", lab.jobkit("ls").stdout)
    assert lab.jobkit("exec", job, "--task", "replica-1", "--", "printenv", "ADAPTDL_REPLICA_RANK").stdout == "1\n"

    halted = lab.jobkit("halt", job)
    assert "is Halted" in halted.stdout and "The newest checkpoint" in halted.stderr
    assert lab.admin("get", "pods", "-A", "-l", "adaptdl/job", "-o", "name") == ""
    lab.jobkit("resume", job)
    lab.once_it_says(job, "epoch", 5, attempt=3)
    print(lab.jobkit("status", job).stdout, losses(lab, job, "starting"), losses(lab, job, "saved"))
    untrained, *restarts = losses(lab, job, "starting")
    assert restarts[:2] == losses(lab, job, "saved")[:2]
    assert losses(lab, job, "epoch")[-1] < restarts[0] < untrained - 1
    epochs = re.findall(r"^epoch (\d+)", lab.log(job), re.M)
    assert list(map(int, epochs)) == list(range(len(epochs)))
    lab.jobkit("kill", job)


def test_a_job_that_crashes_goes_on_from_its_last_periodic_save(lab, tmp_path):
    (tmp_path / "train.py").write_text(CRASHES_ONCE)
    (tmp_path / "adaptdljob.yaml").write_text(
        "kind: AdaptDLJob\nspec: {minReplicas: 2, maxReplicas: 2, template: {spec: {containers: [{name: main}]}}}"
    )
    flags = ("--cpus", "0.5", "--autosave", "1s")
    job = lab.submit(tmp_path, *flags, "--", "python3", "train.py")
    assert lab.client.wait(job).phase == "Failed"
    lab.jobkit("resume", job)
    assert lab.client.wait(job).phase == "Succeeded"
    assert re.findall(r"^epoch (\d+)", lab.log(job, attempt=2, task="replica-0"), re.M) == ["5", "6", "7"]
    assert "a periodic save failed, and training goes on: OSError('no room')" in lab.log(job, attempt=1)
    assert "mine/" in lab.jobkit("ls", f"{job}:checkpoints/checkpoint-0").stdout


def test_bert_reads_a_folder_laid_out_as_wikitext_2_and_finishes(lab, tmp_path):
    (tmp_path / "wiki.train.tokens").write_text(" = Title = \n" + " one <unk> two @-@ three .\n" * 100)
    lab.jobkit("cp", tmp_path / "wiki.train.tokens", ":wikitext-2/")
    words = ("python3", "train.py", "--epochs", "1", "--wikitext2", "/jobkit/wikitext-2")
    job = lab.submit("examples/adaptdl_bert", "--", *words)
    lab.jobkit("wait", job)
    assert "on 11 words" in lab.log(job)
    assert "bert.pt" in lab.jobkit("ls", f"{job}:share").stdout
    lab.jobkit("rm", ":wikitext-2")


def test_upstreams_variables_choose_the_repository_and_its_secret(lab, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/Dockerfile").write_text(f'FROM {PAUSE}\nENTRYPOINT ["/busybox", "echo", "own"]\n')
    job_file = "kind: AdaptDLJob\nspec: {template: {spec: {containers: [{name: main}]}}}"
    (tmp_path / "project/adaptdljob.yaml").write_text(job_file)
    login = lab.run(
        "kubectl",
        "get",
        "secret/jobkit-registry",
        "-o",
        "go-template={{index .data `.dockerconfigjson` | base64decode}}",
    )
    (tmp_path / "config.json").write_text(login.stdout)
    variables = {"ADAPTDL_SUBMIT_REPO": f"{DEMO_IMAGES}/chosen", "ADAPTDL_SUBMIT_REPO_CREDS": "jobkit-registry"}
    settings = [f"{name}={value}" for name, value in (variables | {"DOCKER_CONFIG": tmp_path}).items()]
    job = lab.run("env", *settings, "jobkit", "submit", tmp_path / "project").stdout.strip()
    pod = lab.client.wait(job).resource["spec"]["template"]["spec"]
    assert pod["containers"][0]["image"].startswith(f"{DEMO_IMAGES}/chosen@sha256:")
    assert (pod["imagePullSecrets"], lab.log(job)) == ([{"name": "jobkit-registry"}], "own")


def test_a_lost_grant_halts_a_job_and_removing_the_last_elastic_host_keeps_it(lab):
    script = ("sh", "-c", "echo start $ADAPTDL_NUM_RESTARTS; exec sleep 10000")
    job = lab.submit("examples/adaptdl_bert", "--", *script)
    lab.once_it_says(job, "start 0")
    lab.site(*ELASTIC, "--tags=users", cluster_users=[{"name": "demo"}, {"name": "guest"}])
    assert lab.client.get(job).phase == "Halted"
    assert "may not use the elastic nodes" in refusal(lab.jobkit("resume", job, check=False))
    lab.site(*ELASTIC, "--tags=users")
    lab.jobkit("resume", job)
    lab.once_it_says(job, "start 1")

    lab.site(ELASTIC_ROLES)
    assert lab.admin("get", "validatingwebhookconfigurations", "-o", "name") == ""
    assert lab.admin("get", "pods", "-A", "-l", "adaptdl/job", "-o", "name") == ""
    assert "start 1" in lab.log(job)
    assert lab.client.get(job).phase == "Queued"
    assert "no elastic nodes now" in refusal(lab.jobkit("halt", job, check=False))
    eventually(lambda: len(lab.client.sharing.overview()["nodes"]) == 3)
    lab.jobkit("wait", lab.submit("--no-code", "--replicas", "2", "--gpus", "4", "--", "true"))
