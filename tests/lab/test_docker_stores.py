"""A user's Docker that keeps its images in containerd, as new installs do from Docker 29.

It is a second engine on a lab host: the hosts' own release, with that store turned on.
"""

import json
import subprocess

import pytest

from jobkit_ops.lab.layout import SSH_CONFIG
from tests.support import eventually, run

pytestmark = pytest.mark.slow
HOST, NAME = "worker2", "other-docker"
PAUSE = "registry.jobkit.internal:5000/platform/pause:3.10.1"
SETTINGS = {
    "features": {"containerd-snapshotter": True},
    "hosts": [f"unix:///run/{NAME}.sock"],
    "pidfile": f"/run/{NAME}.pid",
    "exec-root": f"/run/{NAME}",
    "data-root": f"/var/lib/docker/{NAME}",
    "containerd-namespace": NAME,
    "containerd-plugins-namespace": f"{NAME}-plugins",
    # With `none` it would delete the first engine's bridge.
    "bridge": NAME,
    "iptables": False,
}


@pytest.fixture
def docker(lab, tmp_path):
    """The words that make a command use that engine, through buildx."""
    plugin = tmp_path / "docker/cli-plugins/docker-buildx"
    plugin.parent.mkdir(parents=True)
    run("scp", "-F", SSH_CONFIG, f"{HOST}:/usr/libexec/docker/cli-plugins/docker-buildx", plugin)
    bridge = f"ip link add {NAME} type bridge && ip address add 172.31.0.1/24 dev {NAME}"
    start = f"systemd-run --collect --unit={NAME} --service-type=notify dockerd --config-file=/run/{NAME}.json"
    forward = ["ssh", "-F", SSH_CONFIG, "-N", "-L", f"{tmp_path}/sock:/run/{NAME}.sock", HOST]
    with subprocess.Popen(forward, stdin=subprocess.DEVNULL) as tunnel:
        try:
            lab.ssh(HOST, f"cat >/run/{NAME}.json && {bridge} && {start}", stdin=json.dumps(SETTINGS))
            eventually((tmp_path / "sock").exists, "the tunnel")
            yield ["env", f"DOCKER_HOST=unix://{tmp_path}/sock", f"DOCKER_CONFIG={tmp_path}/docker"]
        finally:
            tunnel.kill()
            engine = f"docker --host=unix:///run/{NAME}.sock"
            steps = [f"{engine} system prune --all --force", f"systemctl stop {NAME}", f"ip link delete {NAME}"]
            lab.ssh(HOST, "; ".join([*steps, f"rm -rf /run/{NAME}* /var/lib/docker/{NAME}"]))


def test_an_image_from_containerds_store_runs_and_keeps_its_digest(lab, docker, tmp_path):
    assert "io.containerd.snapshotter" in lab.run(*docker, "docker", "info").stdout
    (project := tmp_path / "project").mkdir()
    (project / "Dockerfile").write_text(f'FROM {PAUSE}\nCOPY word /word\nENTRYPOINT ["/busybox", "cat", "/word"]\n')
    (project / "word").write_text("built\n")
    jobs = [lab.run(*docker, "jobkit", "submit", project).stdout.strip() for _ in range(2)]
    for job in jobs:
        lab.jobkit("wait", job)
        assert lab.log(job) == "built"
    assert len({lab.client.get(job).status.images["worker"].image.partition("@")[2] for job in jobs}) == 1
    assert set(lab.run(*docker, "docker", "images", "jobkit-build/*", "--format={{.Tag}}").stdout.split()) == {"latest"}
