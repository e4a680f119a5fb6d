"""Translated jobs, as a real API server and the scheduler take them."""

import base64
import json
from dataclasses import replace

import pytest

from jobkit.api import Api
from jobkit.errors import Conflict, InvalidJob, NotFound
from jobkit.formats import load
from jobkit.model import jobs_path
from tests.api.control_plane import NAMESPACE
from tests.job_files import FILES, FOLDER, edited
from tests.job_files.pods import ACCEPTED, REFUSED
from tests.support import PROJECT, eventually

SECRETS = f"/api/v1/namespaces/{NAMESPACE}/secrets"
SMALL = {"ship_code": False, "gpus": 0, "cpus": 0.1}


@pytest.fixture(scope="module", autouse=True)
def _volumes(control_plane):
    admins = {"name": "admins", "admin": True, "volumes": ["datasets"]}
    readers = {"name": "nlp", "read_only_volumes": ["datasets"]}
    control_plane.set_users(groups=[admins, readers], volumes=[{"name": "datasets"}])
    yield
    control_plane.set_users()


def test_every_example_is_accepted(plane):
    for file in sorted(PROJECT.glob("examples/*/*.*ml")):
        resource = load(file).resource
        if resource["kind"] != "TrainingJob":  # their own tests submit those
            continue
        assert Api(plane.user_kubeconfig).call(
            "POST", jobs_path(NAMESPACE), resource, dryRun="All", fieldValidation="Strict"
        )


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_every_format_becomes_pods(plane, client, file):
    job = client.submit(load(file, command=["train"], **SMALL))
    tasks = sum(role.replicas for role in job.roles.values())
    eventually(lambda: len(plane.pods(job.name)) == tasks or client.get(job.name).finished)
    pods = plane.pods(job.name)
    assert len(pods) == tasks, client.get(job.name).status.message
    for container in (container for pod in pods for container in pod["spec"]["containers"]):
        assert container["securityContext"]["capabilities"]["drop"] == ["NET_RAW"]


def test_an_elastic_job_runs_at_the_size_that_fits(client, reaches):
    client.submit(load(FOLDER / "pytorchjob-elastic.yaml"))
    assert len(reaches("stretchy", "Starting").status.tasks) == 4


def test_secrets_are_kept_in_a_secret_that_belongs_to_the_job(plane, client):
    def own_secrets():
        return {it["metadata"]["name"]: it for it in plane.api.call("GET", SECRETS)["items"]}

    submission, before = load(FOLDER / "openpai.yaml", name="secretive", **SMALL), own_secrets()
    job = client.submit(submission)
    with pytest.raises(Conflict):
        client.submit(submission)
    (name,) = own_secrets().keys() - before.keys()
    secret = own_secrets()[name]
    assert base64.b64decode(secret["data"]["PAI_SECRET_API_TOKEN"]) == b"t0ken'$(x)"
    assert secret["metadata"]["ownerReferences"][0]["uid"] == job.uid
    pods = eventually(lambda: plane.pods(job.name))
    assert {"name": name} in pods[0]["spec"]["imagePullSecrets"]
    assert job.roles["worker"].main["env"][0]["valueFrom"]["secretKeyRef"]["name"] == name
    everything = json.dumps([pods, client.get(job.name).resource]) + (plane.folder / "scheduler.log").read_text()
    assert "t0ken" not in everything and "pa55word" not in everything


def test_a_numbered_name_shows_in_the_original_spelling_too(client):
    submission = load(FOLDER / "ffdl.yml", **SMALL)
    assert [client.submit(submission).spec.display_name for _ in range(2)] == ["鸟类 birds", "鸟类 birds-2"]


def test_shared_volumes_are_mounted_as_they_were_granted(client, guest, tmp_path):
    def claims(owner, submission):
        volumes = owner.submit(submission).roles["worker"].pod["volumes"]
        return [volume["persistentVolumeClaim"] for volume in volumes if "persistentVolumeClaim" in volume]

    submission = load(FOLDER / "pytorchjob.yaml", **SMALL)
    assert claims(client, replace(submission, default_volumes=True)) == [{"claimName": "datasets"}]
    assert claims(guest, load(FOLDER / "tfjob.yaml", **SMALL)) == [{"claimName": "datasets", "readOnly": True}]
    (tmp_path / "job").write_text(edited("tfjob.yaml", "datasets", "absent"))
    with pytest.raises(NotFound, match=r"no shared volume 'absent' \(you have: .*datasets.*--volume :absent:/data"):
        client.submit(load(tmp_path / "job"))


def test_the_checks_on_templates_agree_with_the_api_server(control_plane):
    def create(template):
        pod = template | {"metadata": template["metadata"] | {"name": "trial"}}
        return control_plane.api.call("POST", f"/api/v1/namespaces/{NAMESPACE}/pods", pod, dryRun="All")

    assert all(map(create, ACCEPTED))
    for template, _ in REFUSED:
        with pytest.raises(InvalidJob, match='Pod "trial" is invalid'):
            create(template)
