"""Packages and weights on hosts that have no route out. The wheels are the tests' own, so no index is asked."""

import subprocess
import uuid

import pytest

from jobkit import __version__
from jobkit.client import Phase
from tests.local_services import wheel
from tests.support import PROJECT, eventually, refusal

SMALL = ["--cpus", "0.5", "--memory", "300Mi"]
CHECK = """
import greeter, jobkit_task
greeter.main()
try:
    open(greeter.__file__, "a")
except OSError as error:
    print(error.strerror)
"""


@pytest.fixture
def project(tmp_path):
    """Its package needs the image's PyTorch, and is new to the cluster."""
    files = {"greeter/unique": uuid.uuid4().hex}
    wheel(tmp_path / "wheels", "greeter", "1.0", "torch>=2", files=files, commands="greet = greeter:main")
    (tmp_path / "requirements.txt").write_text(f"# {uuid.uuid4()}\n--no-index\n--find-links wheels\ngreeter\n")
    (tmp_path / "check.py").write_text(CHECK)
    return tmp_path


def name():
    return f"pk-{uuid.uuid4().hex[:6]}"


def finished(lab, job):
    assert lab.client.wait(job).phase == Phase.SUCCEEDED, lab.log(job)
    return lab.log(job)


def test_all_ranks_share_one_read_only_environment_and_a_second_submit_sends_nothing(lab, project):
    line = "greet && PYTHONPATH=. python check.py"
    job = lab.submit(project, "--name", name(), "--replicas", "2", *SMALL, "--", "sh", "-c", line)
    log = finished(lab, job)
    assert [log.count(text) for text in ("installing 1 package", "greeter 1.0", "Read-only file system")] == [1, 4, 2]
    again = lab.jobkit("submit", project, "--name", name(), *SMALL, "--", "true")
    assert "packages" not in again.stderr
    assert lab.client.get(again.stdout.strip()).spec.packages == lab.client.get(job).spec.packages
    assert "probe" not in lab.jobkit("ls").stdout + lab.jobkit("ls", ":jobs").stdout


@pytest.mark.slow
def test_a_task_that_is_not_root_gets_them_in_a_tagged_image_and_so_does_exec(lab, project):
    image = lab.client.cluster()["images"]["jobkit-workbench"].partition("@")[0] + f":{__version__}"
    security = "{runAsUser: 1234, readOnlyRootFilesystem: true}"
    (project / "job.yaml").write_text(f"template: {{spec: {{containers: [{{name: m, securityContext: {security}}}]}}}}")
    line = "PYTHONPATH=. python check.py && sleep 600"
    job = lab.submit(project, "--name", name(), "--image", image, *SMALL, "--", "sh", "-c", line)
    lab.once_it_says(job, "Read-only file system")
    assert lab.client.get(job).roles["worker"].main["image"].startswith(f"{image}@")
    assert "greeter 1.0" in lab.jobkit("exec", job, "--", "sh", "-c", "PYTHONPATH=. greet").stdout


@pytest.mark.slow
def test_an_image_without_python_is_refused_even_while_the_queue_is_blocked(lab, project):
    cpus = min(int(node["cpu"]) for node in lab.client.sharing.overview()["nodes"] if node["gpus"])
    whole = ["--no-code", "--cpus", str(cpus), "--memory", "50Mi", "--replicas", "2", "--", "sleep", "600"]
    lab.client.wait(lab.submit("--name", name(), *whole), Phase.RUNNING)
    waiting = lab.submit("--name", name(), *whole)
    image = lab.client.cluster()["defaultImage"].partition("pytorch@")[0] + "etcd:3.5.16-0"
    before = lab.jobkit("ls", ":jobs").stdout
    said = refusal(lab.jobkit("submit", project, "--image", image, "--", "true", check=False))
    assert "has no Python 3.8 or newer" in said
    assert lab.client.get(waiting).phase == Phase.QUEUED
    assert lab.jobkit("ls", ":jobs").stdout == before


@pytest.mark.slow
def test_each_step_of_a_pipeline_gets_them(lab, project):
    steps = "{first: {command: greet}, second: {command: greet, after: first}}"
    (project / "pipeline.yaml").write_text(f"cpus: 0.5\nmemory: 300Mi\nsteps: {steps}")
    pipeline = lab.submit(project / "pipeline.yaml", "--name", name())
    assert "greeter 1.0" in finished(lab, f"{pipeline}-second")
    assert "installing" not in lab.log(f"{pipeline}-second")


@pytest.mark.slow
def test_a_notebook_gets_them_keeps_them_and_submits_without_uv(lab, project):
    def connect(folder, *flags):
        line = f'. .lab/env && cd "$0" && exec jobkit notebook --name {notebook} "$@"'
        with subprocess.Popen(["sh", "-c", line, folder, *flags], cwd=PROJECT, stdout=subprocess.PIPE) as command:
            assert command.stdout.readline().startswith(b"http://")
            command.terminate()

    def inside(line):
        return lab.jobkit("exec", notebook, "--", "sh", "-c", line, check=False)

    notebook = name()
    lab.client.remove(lab.submit(project, "--name", name(), *SMALL, "--", "true"), force=True, purge=True)
    connect(project, "--cpus", "0.5")
    assert "greeter 1.0" in inside("greet").stdout
    lab.client.halt(notebook)
    connect(project / "wheels", "--cpus", "0.6")
    assert "greeter 1.0" in inside("greet").stdout

    lab.jobkit("cp", project, place := f":{name()}")
    submit = f"cd /jobkit/{place[1:]} && KUBECONFIG=/tmp/jobkit.kubeconfig jobkit submit . {' '.join(SMALL)}"
    try:
        assert "greeter 1.0" in finished(lab, inside(f"{submit} --name {name()} -- greet").stdout.strip())
        unknown = inside(f"echo other >> /jobkit/{place[1:]}/requirements.txt; {submit} --name {name()} -- true")
        assert unknown.returncode == 1
        assert "once from your own machine" in unknown.stderr
    finally:
        lab.jobkit("rm", place)

    lab.client.halt(notebook)
    connect(project, "--no-requirements")
    eventually(lambda: "not found" in inside("greet").stderr, "a notebook without the package")
