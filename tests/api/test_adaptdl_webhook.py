"""The webhook on the oldest API server that can have it, and on the current one."""

import os

import pytest

from jobkit.errors import InvalidJob, JobkitError
from jobkit.model import elastic
from tests.api.adaptdl import AdaptDL, adaptdl_job
from tests.api.control_plane import ControlPlane, OldControlPlane
from tests.support import cannot_run, eventually

JOBS = elastic.jobs_path("default")


@pytest.fixture
def bare(request, tmp_path):
    if (os.uname().sysname, os.uname().machine) != ("Linux", "x86_64"):
        cannot_run("the API server is packaged for Linux on x86-64 only")
    plane = {"1.16": OldControlPlane, "1.34": ControlPlane}[request.param](tmp_path)
    try:
        plane.start_bare()
        assert plane.api.call("GET", "/version")["gitVersion"].startswith(f"v{request.param}.")
        yield plane
    finally:
        plane.stop()


def refusal_of(plane, job):
    try:
        plane.api.call("POST", JOBS, job, dryRun="All")
    except JobkitError as error:
        return str(error)
    return ""


def check_that_ours_works(plane, adaptdl):
    upside_down = adaptdl_job("job", minReplicas=3, maxReplicas=2)
    eventually(lambda: "maxReplicas must be greater" in refusal_of(plane, upside_down), "the webhook's refusal")
    assert "containers[0].name" in refusal_of(plane, adaptdl_job("job", container={"name": "No Name"}))
    plane.api.call("POST", JOBS, adaptdl_job("job"))
    with pytest.raises(InvalidJob, match="updates to job spec are forbidden"):
        plane.api.call("PATCH", f"{JOBS}/job", {"spec": {"maxReplicas": 2}})


@pytest.mark.parametrize("bare", ["1.16"], indirect=True)
def test_1_16_refuses_upstreams_setting_and_ours_works(bare):
    adaptdl = AdaptDL(bare)
    refused = adaptdl.install(["v1"], check=False)
    assert refused.returncode and "must include at least one of v1beta1" in refused.stderr
    adaptdl.install()
    assert adaptdl.review_versions() == ["v1beta1"]
    adaptdl.start("validator", bare.kubeconfig)
    check_that_ours_works(bare, adaptdl)


@pytest.mark.parametrize("bare", ["1.34"], indirect=True)
def test_the_hand_patch_breaks_1_34_and_ours_works_upgrades_and_uninstalls(bare):
    adaptdl = AdaptDL(bare)
    adaptdl.install(["v1beta1"])
    adaptdl.start("validator", bare.kubeconfig)
    eventually(lambda: "unknown conversion" in refusal_of(bare, adaptdl_job("job")), "a valid job to be refused")

    certificate = adaptdl.certificate()
    adaptdl.install()
    assert (adaptdl.review_versions(), adaptdl.certificate()) == (["v1"], certificate)
    check_that_ours_works(bare, adaptdl)

    bare.tool("helm", "uninstall", "adaptdl", "--namespace=jobkit-system")
    assert bare.tool("kubectl", "get", "validatingwebhookconfigurations", "-o", "name").stdout == ""
    assert bare.api.call("GET", f"{JOBS}/job")["spec"] == adaptdl_job("job")["spec"]
