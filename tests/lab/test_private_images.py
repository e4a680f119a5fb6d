"""A private image that a host has pulled. Its registry is simulated, on that host's loopback."""

import base64
import json

import pytest

from jobkit.model.submission import DOCKER_CONFIG, OWN_SECRET, Submission
from tests.lab.shell import Lab
from tests.support import eventually, role, training_job

HOST, LOGIN = "127.0.0.1:5555", base64.b64encode(b"demo:password").decode()
# Serves what containerd has, by digest, to those who log in. Every tag stands for the digest in its argument.
REGISTRY = f"""
import http.server as h, json, sys
class Handler(h.BaseHTTPRequestHandler):
    def do_HEAD(self):
        digest = self.path.partition("sha256:")[2] or sys.argv[1]
        data = open("/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256/" + digest, "rb").read()
        allowed = self.headers["Authorization"] == "Basic {LOGIN}"
        self.send_response(200 if allowed else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="private"')
        self.send_header("Docker-Content-Digest", "sha256:" + digest)
        self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
        self.send_header("Content-Length", len(data) if allowed else 0)
        self.end_headers()
        self.wfile.write(data if allowed and self.command == "GET" else b"")
    do_GET = do_HEAD
h.ThreadingHTTPServer(("127.0.0.1", 5555), Handler).serve_forever()
"""


def submission(name, with_login):
    pod = {"nodeSelector": {"kubernetes.io/hostname": "worker1"}}
    task = role(pod=pod | ({"imagePullSecrets": [{"name": OWN_SECRET}]} if with_login else {}))
    task["template"]["spec"]["containers"][0] |= {"image": f"{HOST}/team/model:1", "command": ["/busybox", "true"]}
    secrets = {DOCKER_CONFIG: json.dumps({"auths": {HOST: {"auth": LOGIN}}})} if with_login else {}
    return Submission(training_job(name, task), secrets=secrets)


@pytest.mark.slow
def test_only_its_owner_runs_a_private_image_and_does_so_while_its_registry_is_down(lab):
    guest, images = Lab("guest").client, "ctr --namespace k8s.io images"
    digest = lab.ssh("worker1", f"{images} list | grep platform/pause:").split()[2].removeprefix("sha256:")
    start = f"systemd-run --collect --unit=private-registry python3 /run/registry.py {digest}"
    lab.ssh("worker1", f"cat >/run/registry.py && {start}", stdin=REGISTRY)
    trust = f"/etc/containerd/certs.d/{HOST}"
    lab.ssh("worker1", f"mkdir -p {trust} && cat >{trust}/hosts.toml", stdin=f'[host."http://{HOST}"]')
    try:
        eventually(lambda: lab.ssh("worker1", "ss -Hltn sport = 5555"), "the registry")
        lab.client.submit(submission("owner", with_login=True))
        assert lab.client.wait("owner", timeout=120).phase == "Succeeded"
        guest.submit(submission("stranger", with_login=False))
        eventually(lambda: (job := guest.get("stranger")).finished or job.status.reason == "ImagePull")
        assert guest.get("stranger").status.reason == "ImagePull"
        lab.ssh("worker1", "systemctl stop private-registry")
        lab.client.submit(submission("again", with_login=True))
        assert lab.client.wait("again", timeout=120).phase == "Succeeded"
    finally:
        lab.ssh("worker1", f"systemctl stop private-registry; rm -r /run/registry.py {trust}")
        lab.ssh("worker1", f"{images} list --quiet | grep ^{HOST}/ | xargs -r {images} remove")
        for job in (job for job in guest.jobs() if job.name == "stranger"):
            guest.remove(job.name, force=True, purge=True)
