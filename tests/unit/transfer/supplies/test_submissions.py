"""Which requirements and models a submission has, and what a stored job or a notebook keeps."""

import sys
from unittest.mock import MagicMock

import pytest

from jobkit.client import Job, Progress
from jobkit.errors import InvalidJob
from jobkit.formats import load, parse_flags
from jobkit_formats import services
from jobkit_platform.common.supplies import attach
from jobkit_platform.files.server import Handler
from jobkit_transfer.sending import Sender
from jobkit_transfer.supplies.probing import Prober
from tests.support import role, run, training_job

PROJECT = {"pyproject.toml": "[project]\nname = 'a'"}
TXT = {"requirements.txt": "small"}


def folder_with(folder, files):
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


@pytest.mark.parametrize(
    ("files", "flags", "found"),
    [
        (TXT | PROJECT | {"environment.yml": ""}, {}, "requirements.txt"),
        (TXT | PROJECT | {"uv.lock": ""}, {}, "pyproject.toml"),
        ({"pyproject.toml": "[project]\r\n".encode("utf-16")}, {}, "pyproject.toml"),
        ({"pyproject.toml": "[tool.poetry.dependencies]"}, {}, "pyproject.toml"),
        ({"pyproject.toml": "[tool.ruff]\n# [project]"}, {}, None),
        (TXT, {"requirements": "false"}, None),
        (TXT, {"ship_code": False}, None),
        (TXT | {"Dockerfile": ""}, {}, None),
        (TXT | {"Dockerfile": ""}, {"image": "other"}, "requirements.txt"),
        (TXT | {"Dockerfile": "", "job.yaml": "requirements: requirements.txt"}, {}, "requirements.txt"),
    ],
)
def test_the_folders_requirements_are_found(tmp_path, files, flags, found):
    submission = load(folder_with(tmp_path, files), command="true", **flags)
    assert submission.planned() == ([f"Would install the packages of {tmp_path / found}."] if found else [])


def test_a_role_that_is_built_gets_no_packages(tmp_path):
    files = TXT | {"Dockerfile": "", "job.yaml": "roles: {built: {}, plain: {image: other}}"}
    submission = load(folder_with(tmp_path, files))
    assert (submission.requirements.name, submission.built_roles) == ("requirements.txt", {"built"})


def test_a_named_file_that_is_missing_stops_the_submit(tmp_path):
    with pytest.raises(InvalidJob, match=r"absent\.txt does not exist"):
        load(tmp_path, command="true", requirements=str(tmp_path / "absent.txt")).check()


def test_each_step_of_a_pipeline_has_its_own(tmp_path):
    steps = "hf: a/one\nsteps: {x: {command: x, hf: a/two}, y: {command: y, requirements: false}}"
    pipeline = load(folder_with(tmp_path, TXT | {"pipeline.yaml": steps}) / "pipeline.yaml")
    found = [(bool(step.requirements), step.models) for step in pipeline.steps]
    assert found == [(True, ("a/one", "a/two")), (False, ("a/one",))]
    assert pipeline.planned()[1:] == ["Would send the model a/one.", "Would send the model a/two."]


def test_a_notebook_has_the_packages_of_the_folder_and_none_of_its_code(tmp_path):
    submission = services.notebook(parse_flags({}), folder_with(tmp_path, TXT))
    assert (submission.requirements, submission.code) == (tmp_path / "requirements.txt", None)
    assert not services.notebook(parse_flags({"requirements": "false"}), tmp_path).requirements


@pytest.mark.parametrize(("flags", "kept"), [({"ship_code": False}, {"packages", "weights"}), ({}, {"weights"})])
def test_a_stored_job_loses_its_packages_only_to_code_that_has_none(tmp_path, cluster, flags, kept):
    job = Job(training_job("stored", packages={"worker": "0" * 64}, weights="1" * 64))
    Sender(MagicMock(volume=cluster.volume, progress=Progress())).send(job, load(tmp_path, command="x", **flags))
    assert job.resource["spec"].keys() & {"packages", "weights"} == kept


def test_an_older_cluster_is_named_as_the_cause(cluster, monkeypatch):
    route = Handler._route
    monkeypatch.setattr(Handler, "_route", lambda self, asked: route(self, asked.replace("memos", "unknown")))
    with pytest.raises(InvalidJob, match=r"too old.*--no-requirements"):
        cluster.volume.recall("anything")


def test_only_a_task_that_has_supplies_gets_the_read_only_mount():
    job = Job(training_job("job", role("worker"), role("helper"), packages={"worker": "0" * 64}))
    pods = {name: each.pod for name, each in job.roles.items()}
    supplies = {name: attach(job, name, pod) for name, pod in pods.items()}
    mount, *for_all = pods["worker"]["containers"][0]["volumeMounts"]
    assert (mount["mountPath"], mount["readOnly"]) == (supplies["worker"]["view"], True)
    assert "packages" not in supplies["helper"]
    assert pods["helper"]["containers"][0]["volumeMounts"] == for_all


def test_a_dry_run_and_the_client_load_nothing_that_only_packages_and_weights_need(tmp_path):
    program = "import sys, jobkit.client, jobkit.formats as it; it.load(sys.argv[1], command='x', hf=['a']).planned()"
    loaded = run(sys.executable, "-c", f"{program}; print(*sys.modules)", folder_with(tmp_path, TXT)).stdout.split()
    assert not {"jobkit_transfer.supplies", "uv", "huggingface_hub", "installer"} & set(loaded)


def test_a_probe_runs_first_in_line_as_the_jobs_own_account_and_is_removed():
    job = Job(training_job("job", role(pod={"securityContext": {"runAsUser": 7}}), virtualCluster="vision"))
    status = {"phase": "Succeeded", "images": {"probe": {"image": "a.test/b@sha256:1"}}}
    client = MagicMock(progress=Progress(), **{"volume.recall.return_value": None, "volume.read.return_value": "null"})
    client.submit.side_effect = lambda submission: Job(submission.resource | {"status": status})
    assert Prober(client, {}).examine(job, job.spec.roles[0], "a.test/b@sha256:1") == ("a.test/b@sha256:1", None)
    probe = client.submit.call_args.args[0].new_job()
    assert (probe.spec.virtual_cluster, probe.spec.priority, probe.spec.preempt) == ("vision", 1000, False)
    assert probe.spec.roles[0].pod["securityContext"] == {"runAsUser": 7}
    client.remove.assert_called_once_with(probe.name, force=True, purge=True)
