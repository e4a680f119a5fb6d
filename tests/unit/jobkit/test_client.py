"""The client and its commands, with stand-ins for the cluster."""

import base64
import time
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import yaml
from typer.testing import CliRunner

from jobkit.cli import control, destroying, inspect, services, sharing
from jobkit.cli.common import Invocation
from jobkit.cli.main import app
from jobkit.client import Client, Job, LogLine, Phase
from jobkit.client.pipelines import Pipelines
from jobkit.client.services import Services
from jobkit.errors import Conflict, NotFound, TimedOut, Unavailable
from jobkit.formats import parse_flags
from jobkit.model import PIPELINE_LABEL
from jobkit.registry import login_for
from jobkit_formats.services import model_server, notebook
from jobkit_transfer.logs import read_logs

DOWN = Unavailable("It is down.")


def job(phase):
    metadata = {"name": "p-a", "uid": "12345678", "labels": {PIPELINE_LABEL: "p"}}
    return Job({"metadata": metadata, "spec": {"roles": []}, "status": {"phase": phase}})


def jobkit(*words):
    return CliRunner().invoke(app, words)


@pytest.fixture
def client(monkeypatch):
    client = MagicMock()
    client.get.return_value = job(Phase.RUNNING)
    client.volume.sizes.return_value = {}
    for module in (control, destroying, inspect, services, sharing):
        monkeypatch.setattr(module, "connect", lambda _: client)
    return client


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)


@pytest.mark.parametrize("path", ["", ".", "./", "output/..", ".."])
def test_rm_leaves_a_jobs_whole_folder_to_purge(client, path):
    assert "jobkit rm a --purge" in str(jobkit("rm", f"a:{path}", "a:.cache").exception)
    client.volume.delete.assert_called_once_with(f"{client.get().folder}/.cache", False)


@pytest.mark.parametrize(("flags", "more"), [([], {}), (["--preempt"], {"preempt": True})])
def test_a_new_priority_changes_preempt_only_when_asked(client, flags, more):
    jobkit("priority", "a", "5", *flags)
    Client.set_priority(client, *client.set_priority.call_args.args)
    (stored := job(Phase.RUNNING)).spec.preempt = False
    client.change.call_args.args[1](edited := stored.copy())
    assert stored.patch_to(edited) == {"spec": {"priority": 5, **more}}


def test_the_whole_volume_is_not_sent_from_a_notebook(monkeypatch):
    monkeypatch.setattr(Path, "cwd", lambda: Path("/jobkit"))
    monkeypatch.setattr("jobkit.formats.load", load := MagicMock())
    CliRunner().invoke(app, ["submit", "--dry-run"], obj=Invocation(["a"]))
    assert load.call_args.kwargs["ship_code"] is False


@pytest.mark.parametrize("error", [DOWN, TimedOut("It is still Queued.")])
def test_wait_exits_3_when_the_outcome_is_not_known(client, error):
    client.wait.side_effect = error
    result = jobkit("wait", "a")
    assert (result.exit_code, result.stderr) == (3, f"error: {error}\n")


def test_logs_as_yaml_keep_any_character(client):
    client.logs.return_value = [LogLine(1, "worker-0", text) for text in ("🚀", "\x1b[1m\x7f")]
    assert [line["text"] for line in yaml.safe_load(jobkit("logs", "a", "-o", "yaml").stdout)] == ["🚀", "\x1b[1m\x7f"]


def test_serve_says_where_it_leaves_an_upload(client):
    assert "jobkit rm :.uploads/model-" in jobkit("serve", "model.pt2", "--no-wait").stderr


@pytest.mark.parametrize("action", ["halt", "kill", "resume", "remove", "wait"])
def test_an_unknown_pipeline_is_not_found(client, action):
    with pytest.raises(NotFound, match="no pipeline 'typo'"):
        getattr(Pipelines(client), action)("typo")


def test_a_wait_for_a_pipeline_rides_out_an_outage_until_its_timeout(client, no_pauses):
    pipelines = Pipelines(client)
    client.labelled.side_effect = [[job(Phase.RUNNING)], DOWN, DOWN, [job(Phase.SUCCEEDED)]]
    assert pipelines.wait("p")[0].phase == Phase.SUCCEEDED
    client.labelled.side_effect = lambda *_: client.labelled.configure_mock(side_effect=DOWN) or [job(Phase.RUNNING)]
    with pytest.raises(TimedOut):
        pipelines.wait("p", timeout=0.05)


def test_following_logs_rides_out_an_outage(client, no_pauses):
    first, second = ({"chunks": [{"log": "1/a.log", "offset": 1, "data": f"{it}\n"}], "more": False} for it in "ab")
    client.volume.ask.side_effect = [first, DOWN, second]
    lines = read_logs(client.volume, "", "*", None, MagicMock(side_effect=[True, DOWN, False]))
    assert [line.text for line in lines] == ["a", "b"]


@pytest.mark.parametrize(
    "entry", [{"auth": base64.b64encode(b"me:a:b").decode()}, {"username": "me", "password": "a:b"}]
)
@pytest.mark.parametrize(
    ("server", "host"),
    [("hub:5000", "hub:5000"), ("https://hub:5000/v2/", "hub:5000"), ("https://index.docker.io/v1/", "docker.io")],
)
def test_a_login_is_found_as_docker_writes_it_and_only_for_its_host(entry, server, host):
    config = {"auths": {"other": {"username": "you", "password": "c"}, server: entry}}
    assert login_for(config, host) == ("me", "a:b")
    assert login_for(config, "hub") is None


def stored(submission, **status):
    """Return the job as the cluster would have it."""
    job = submission.new_job()
    job.spec.roles[0].main["image"] = "images.test/own"
    return Job(job.resource | {"status": status})


def test_a_halted_notebook_with_another_size_is_replaced_and_keeps_the_rest(client, tmp_path):
    client.find.return_value = stored(
        notebook(parse_flags({"vc": "vision", "memory": "3Gi"}), tmp_path), phase="Halted"
    )
    client.find.return_value.spec.weights = "0" * 64
    keep = {"image", "vc", "memory", "cpu", "packages", "volumes"}
    client.cluster.return_value = {}
    Services(client).start(notebook(parse_flags({}), tmp_path), keep)
    assert client.resume.called and not client.submit.called
    Services(client).start(notebook(parse_flags({"gpus": 2}), tmp_path), keep)
    spec = client.submit.call_args.args[0].new_job().spec
    assert (spec.virtual_cluster, spec.weights, spec.roles[0].gpus) == ("vision", "0" * 64, 2)
    assert (spec.roles[0].main["image"], spec.roles[0].main["resources"]["limits"]["memory"]) == (
        "images.test/own",
        "3Gi",
    )


@pytest.mark.parametrize(("had", "image"), [(0, "own/cuda@new"), (1, "own/cpu@old")])
def test_a_notebook_moves_to_the_image_for_gpus_only_when_it_gets_its_first(client, tmp_path, had, image):
    job = client.find.return_value = stored(notebook(parse_flags({"gpus": had}), tmp_path), phase="Halted")
    job.spec.roles[0].main["image"] = "own/cpu@old"
    images = {"jobkit-workbench": "own/cpu@new", "jobkit-workbench-cuda": "own/cuda@new"}
    client.cluster.return_value = {"images": images}
    Services(client).start(notebook(parse_flags({"gpus": 2}), tmp_path), {"image", "packages"})
    assert client.submit.call_args.args[0].new_job().spec.roles[0].main["image"] == image


def test_a_models_next_version_keeps_the_live_ones_access_and_cannot_change_its_size(client):
    live = {"live": {"version": 1, "model": "/jobkit/one", "public": True}}
    first = model_server("/jobkit/one", parse_flags({"name": "model", "replicas": 3}))
    job = client.find.return_value = stored(first, phase="Running", serving=live)
    client.cluster.return_value = {}
    keep = {"image", "replicas", "public"}
    Services(client).serve(model_server("/jobkit/two", parse_flags({"name": "model"})), keep, wait=False)
    client.change.call_args.args[1](edited := job.copy())
    assert job.patch_to(edited) == {"spec": {"serving": {"model": "/jobkit/two", "version": 2, "public": True}}}
    with pytest.raises(Conflict, match="cannot change model's resources"):
        Services(client).serve(model_server("/jobkit/two", parse_flags({"name": "model", "gpus": 1})), keep)
