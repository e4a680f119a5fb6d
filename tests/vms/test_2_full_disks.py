import json
import secrets

import pytest

from jobkit_ops.users.accounts import Account, AccountSpec, Metadata, Origin
from tests.support import eventually
from tests.vm import CLUSTER
from tests.vms.cluster import PATIENCE_SECONDS
from tests.vms.training import Training

EXPORT, IMAGES = "/srv/jobkit", "/var/lib/docker-registry"
# It takes every block that it is given, in ever smaller pieces.
FILL = """
import os, sys
size, piece = 0, 2**30
with open(sys.argv[1], "wb") as file:
    while piece >= 4096:
        try:
            os.posix_fallocate(file.fileno(), size, piece)
            size += piece
        except OSError:
            piece //= 2
"""


def fill(user, tmp_path, path, host="gpu1", **settings):
    """A job of the user's does it, as root."""
    project = tmp_path / "fill"
    project.mkdir(exist_ok=True)
    (project / "fill.py").write_text(FILL)
    job = user.start(project, f"exec python fill.py {path}", [host], **settings)
    user.until(job, lambda found: found.phase == "Succeeded", "a full volume")


def free_bytes(folder):
    return int(CLUSTER.ssh("head", f"df --block-size=1 --output=avail {folder}").split()[1])


def api_server_stores(user, name):
    """Returns what would show a restart of etcd or of the API server."""
    user.admin("create", "configmap", name, "--from-literal=written=yes")
    user.admin("delete", "configmap", name)
    chosen = "--selector=component in (etcd,kube-apiserver)"
    pods = json.loads(user.admin("get", "pods", "--namespace=kube-system", chosen, "--output=json"))["items"]
    assert "True" not in user.admin("get", "nodes", '-ojsonpath={..conditions[?(@.type=="DiskPressure")].status}')
    return [pod["status"]["containerStatuses"][0]["containerID"] for pod in pods]


@pytest.fixture
def no_ballast(installed):
    remove = f"rm -f {EXPORT}/jobkit-volumes/*/ballast {IMAGES}/ballast"
    CLUSTER.ssh("head", remove)
    yield
    CLUSTER.ssh("head", remove)


def ballast_mib(folder):
    return int(CLUSTER.ssh("head", f"du --block-size=1M {EXPORT}/jobkit-volumes/{folder}/ballast").split()[0])


def test_a_user_who_fills_their_quota_stops_nobody_else(no_ballast, hoarder, user, tmp_path):
    programs = api_server_stores(user, "before")
    training, neighbour = Training(hoarder, tmp_path, ["gpu1"], megabytes=1), Training(user, tmp_path, ["head"])
    training.steps_on()
    saved = training.last_step(1)
    fill(hoarder, tmp_path, "/jobkit/ballast")
    waiting = training.until(lambda job: (job.phase, job.status.reason) == ("Queued", "OverQuota"), "the wait")
    assert "400 MiB" in waiting.status.message
    assert 200 < ballast_mib("user-hoarder-*") < 400
    (tmp_path / "more").write_bytes(bytes(2**23))
    assert "quota" in hoarder.jobkit("cp", tmp_path / "more", ":more", check=False).stderr
    assert neighbour.steps_on() == 1
    assert api_server_stores(user, "after") == programs

    hoarder.jobkit("rm", ":ballast")
    training.goes_on(1, saved)
    training.finish()


def test_a_user_who_is_added_between_runs_gets_the_default_quota(user):
    name = f"added-{secrets.token_hex(3)}"
    user.admin("create", "--filename=-", stdin=json.dumps(Account(Metadata(name), AccountSpec(Origin.PORTAL)).resource))
    size = f"df --block-size=1M --output=size {EXPORT}/jobkit-volumes/user-{name}-*"
    try:
        eventually(
            lambda: "300" in CLUSTER.ssh("head", size, check=False).split(), "the quota", PATIENCE_SECONDS, pause=5
        )
    finally:
        user.admin("delete", f"accounts.jobkit.dev/{name}", f"namespace/user-{name}")


def test_a_shared_volume_has_its_own_quota(no_ballast, user, tmp_path):
    fill(user, tmp_path, "/data/ballast", host="head", volumes=["datasets:/data"])
    assert 90 < ballast_mib("shared-datasets") <= 100


def test_a_full_export_and_a_full_registry_leave_the_api_server_serving(no_ballast, user, hoarder, tmp_path):
    programs, systems_room = api_server_stores(user, "before"), free_bytes("/var/lib/etcd")
    training = Training(hoarder, tmp_path, ["gpu1"], megabytes=1)
    training.steps_on()
    saved = training.last_step(1)
    fill(user, tmp_path, "/jobkit/ballast")
    CLUSTER.ssh("head", f"python3 - {IMAGES}/ballast <<'END'\n{FILL}\nEND")
    waiting = training.until(lambda job: (job.phase, job.status.reason) == ("Queued", "VolumeUnavailable"), "the wait")
    assert "full" in waiting.status.message
    assert max(map(free_bytes, (EXPORT, IMAGES))) < 2**24
    assert free_bytes("/var/lib/etcd") > systems_room - 2**29
    assert api_server_stores(user, "after") == programs

    user.jobkit("rm", ":ballast")
    training.goes_on(1, saved)
    training.finish()


def test_the_weekly_trim_gives_back_none_of_the_room_that_was_set_aside(installed):
    CLUSTER.ssh("head", f"fstrim {EXPORT}; fstrim {IMAGES}", check=False)
    for folder in (EXPORT, IMAGES):
        blocks, size = map(int, CLUSTER.ssh("head", f"stat --format='%b %s' {folder}.disk").split())
        assert blocks * 512 >= size
