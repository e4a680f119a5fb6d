import os
from contextlib import suppress

import pytest

from jobkit.client import Client
from jobkit.errors import NotFound
from jobkit.model.submission import Submission
from tests.api.control_plane import ControlPlane, path_of
from tests.support import PROGRAMS, cannot_run, eventually, run, training_job


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    if (os.uname().sysname, os.uname().machine) != ("Linux", "x86_64"):
        cannot_run("the API server is packaged for Linux on x86-64 only")
    plane = ControlPlane(tmp_path_factory.mktemp("control-plane"))
    try:
        plane.start()
        yield plane
    finally:
        plane.stop()


@pytest.fixture
def plane(control_plane):
    """Left without jobs or pods after each test."""
    yield control_plane
    control_plane.tool("kubectl", "delete", "trainingjobs", "--all", "--all-namespaces")

    def pods_are_gone():
        pods = control_plane.api.call("GET", "/api/v1/pods")["items"]
        for pod in pods:
            with suppress(NotFound):
                control_plane.api.call("DELETE", path_of(pod), {"gracePeriodSeconds": 0})
        return not pods

    eventually(pods_are_gone)
    assert "Traceback" not in (control_plane.folder / "scheduler.log").read_text()


@pytest.fixture(scope="module")
def site(control_plane, tmp_path_factory):
    """The portal, with no directory."""
    from tests.api.portal import Site

    (site := Site(control_plane, tmp_path_factory.mktemp("portal"))).start_portal()
    yield site
    site.close()


@pytest.fixture
def client(plane):
    return Client(plane.user_kubeconfig)


@pytest.fixture
def guest(plane):
    """A second user."""
    return Client(plane.guest_kubeconfig)


@pytest.fixture
def submit(client):
    return lambda *arguments, **spec: client.submit(Submission(training_job(*arguments, **spec)))


@pytest.fixture
def reaches(client):
    """Waits until the job's phase or reason is the one given."""

    def reaches(name, state, owner=client):
        def reached():
            job = owner.get(name)
            return job.up_to_date and state in (job.phase, job.status.reason) and job

        return eventually(reached, f"{name} to reach {state}", 60)

    return reaches


@pytest.fixture
def jobkit(plane):
    return lambda *words, **options: run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, *words, **options)
