"""AdaptDL's scheduler from the bundle's own layers, as processes on loopback beside a real API server."""

import base64
import json
import socket
import tarfile
from contextlib import suppress

from jobkit.model import elastic
from jobkit_ops.bundle import packages_source
from jobkit_ops.bundle.cache import built
from tests.api.control_plane import free_ports
from tests.support import PROJECT, eventually

WEBHOOK = "jobkit-adaptdl-webhook"
SYSTEM = "/api/v1/namespaces/jobkit-system"
IMAGE = "images.test/trainer@sha256:" + "1" * 64


def adaptdl_job(name, gpus=1, container=None, pod=None, annotations=None, **spec):
    main = {"name": "main", "image": IMAGE, "command": ["train"], "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    template = {"spec": {"containers": [main | (container or {})], **(pod or {})}}
    metadata = {"name": name, "annotations": annotations or {}}
    return {
        "apiVersion": elastic.API_VERSION,
        "kind": elastic.KIND,
        "metadata": metadata,
        "spec": {"template": template, **spec},
    }


def _image_root():
    layers = packages_source.python_layer("platform"), packages_source.packages_layer("adaptdl-sched")

    def unpack(folder):
        for layer in layers:
            with tarfile.open(layer.archive) as archive:
                archive.extractall(folder, filter="fully_trusted")

    return built("adaptdl-root", [str(layer.archive.parent.name) for layer in layers], unpack)


class AdaptDL:
    def __init__(self, plane):
        self._plane, self._root = plane, _image_root()
        self.ports = dict(zip(("validator", "controller", "supervisor"), free_ports(3), strict=True))
        self.processes = {}

    def install(self, versions=(), **options):
        """With no pods to run it, the webhook's Service is then pointed at loopback."""
        webhook = {"port": self.ports["validator"], "admissionReviewVersions": list(versions)}
        self._plane.tool("kubectl", "delete", "service", WEBHOOK, "-n", "jobkit-system", "--ignore-not-found")
        result = self._plane.install("adaptdl", {"image": "unused", "webhook": webhook}, **options)
        if result.returncode == 0:
            self._plane.api.call("DELETE", f"{SYSTEM}/services/{WEBHOOK}")
            service = {"metadata": {"name": WEBHOOK}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
            self._plane.api.call("POST", f"{SYSTEM}/services", service)
            self._plane.tool("kubectl", "wait", "--for=condition=Established", "crd/adaptdljobs.adaptdl.petuum.com")
        return result

    def certificate(self):
        return self._plane.api.call("GET", f"{SYSTEM}/secrets/{WEBHOOK}")["data"]

    def start(self, part, kubeconfig):
        folder = self._plane.folder
        for name, content in self.certificate().items():
            (folder / name).write_bytes(base64.b64decode(content))
        port = self.ports.get(part)
        self.processes[part] = self._plane.spawn(
            f"adaptdl-{part}",
            *(self._root / "opt/conda/bin/python", "-B", "-m", "jobkit_platform.adaptdl", part),
            *("--host=127.0.0.1", f"--port={port or 0}", f"--tls={folder}", "--interval=1"),
            PYTHONPATH=f"{self._root}/opt/adaptdl-sched:{PROJECT}",
            KUBECONFIG=kubeconfig,
            ADAPTDL_SUPERVISOR_URL="http://supervisor.test",
            ADAPTDL_SCHED_VERSION="0.2.11",
        )
        eventually(lambda: self._answers(part, port), f"AdaptDL's {part}")

    def _answers(self, part, port):
        assert self.processes[part].poll() is None, self.log(part)
        with suppress(OSError):
            return not port or not socket.create_connection(("127.0.0.1", port)).close()
        return False

    def log(self, part):
        return (self._plane.folder / f"adaptdl-{part}.log").read_text()

    def review_versions(self):
        found = self._plane.tool("kubectl", "get", "validatingwebhookconfiguration/jobkit-adaptdl", "-o", "json")
        return json.loads(found.stdout)["webhooks"][0]["admissionReviewVersions"]
