"""A command and a cluster of different releases."""

import json
from contextlib import suppress
from copy import deepcopy

import pytest
import yaml

from jobkit import __version__
from jobkit.errors import InvalidJob
from jobkit.model import jobs_path
from jobkit.model.reports import CONFIG_MAPS
from tests.api.control_plane import NAMESPACE
from tests.support import PROGRAMS, PROJECT, eventually, role, run, training_job

INFO = f"{CONFIG_MAPS}/jobkit-cluster"
CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/trainingjobs.jobkit.dev"
JOBS = jobs_path(NAMESPACE)


@pytest.fixture
def cluster_version(plane):
    original = plane.api.call("GET", INFO)["data"]

    def pretend(version):
        changed = json.dumps(json.loads(original["cluster.json"]) | {"version": version})
        plane.api.call("PATCH", INFO, {"data": {"cluster.json": changed}})

    yield pretend
    plane.api.call("PATCH", INFO, {"data": original})


def test_the_command_and_every_chart_have_one_version():
    charts = {yaml.safe_load(path.read_text())["version"] for path in PROJECT.glob("charts/*/Chart.yaml")}
    assert charts == {__version__} == {run(PROGRAMS / "jobkit", "--version").stdout.split()[1]}


@pytest.mark.parametrize(("version", "warned"), [("0.0.9", True), (__version__, False), ("12.0.0", False)])
def test_a_command_that_is_newer_than_its_cluster_says_so(plane, cluster_version, version, warned):
    cluster_version(version)
    result = run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, "submit", "--no-code", "--", "true")
    assert result.stderr.count(f"jobkit {__version__} is newer than the cluster, which runs 0.0.9") == warned


def test_an_older_release_is_not_installed_over_a_newer(plane, cluster_version):
    cluster_version("12.0.0")
    result = plane.install("scheduler", {"image": "unused", "cluster": {"defaultImage": "unused"}}, check=False)
    assert result.returncode
    assert f"The cluster runs jobkit 12.0.0, and this is {__version__}" in result.stderr


@pytest.fixture
def newer_schema(plane):
    """The job has a field `future` in its spec, its roles and its status."""
    original = plane.api.call("GET", CRD)["spec"]["versions"]
    versions = deepcopy(original)
    parts = versions[0]["schema"]["openAPIV3Schema"]["properties"]
    for part in (parts["spec"], parts["spec"]["properties"]["roles"]["items"], parts["status"]):
        part.setdefault("properties", {})["future"] = {"type": "string"}
    plane.api.call("PATCH", CRD, {"spec": {"versions": versions}})
    yield
    plane.api.call("PATCH", CRD, {"spec": {"versions": original}})


def test_what_a_newer_release_wrote_survives_this_commands_changes(plane, reaches, newer_schema):
    def jobkit(*words):
        return run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, *words).stdout

    def create():
        with suppress(InvalidJob):  # The API server takes a moment to load the schema.
            job = training_job("job", role(future="role"), future="spec")
            return plane.api.call("POST", JOBS, job, fieldValidation="Strict")

    def spec_of(name):
        spec = plane.api.call("GET", f"{JOBS}/{name}")["spec"]
        assert (spec["future"], spec["roles"][0]["future"]) == ("spec", "role")
        return spec

    eventually(create)
    reaches("job", "Starting")
    jobkit("halt", "job")
    jobkit("priority", "job", "7")
    jobkit("resume", "job", "--replicas", "2", "--time-limit", "1h")
    spec = spec_of("job")
    assert (spec["priority"], spec["roles"][0]["replicas"], spec["timeLimitSeconds"]) == (7, 2, 3600)
    assert jobkit("submit", "--from", "job", "--replicas", "3") == "job-2\n"
    assert spec_of("job-2")["roles"][0]["replicas"] == 3

    # This release's scheduler would write over the status.
    plane.stop(plane.scheduler)
    try:
        status = {"future": "status", "tasks": [{"role": "worker", "index": 0, "state": "Hibernating"}]}
        plane.api.call("PATCH", f"{JOBS}/job/status", {"status": status})
        jobkit("halt", "job", "--no-wait")
        assert spec_of("job")["suspend"]
        assert ["job", "0/1"] in [line.split()[:3:2] for line in jobkit("ls").splitlines()]
        assert "worker-0  Unknown" in jobkit("status", "job")
        shown = json.loads(jobkit("status", "job", "-o", "json"))["status"]
        assert (shown["future"], shown["tasks"][0]["state"]) == ("status", "Hibernating")
        plane.api.call("PATCH", f"{JOBS}/job/status", {"status": {"tasks": None}})
    finally:
        plane.start_scheduler()
