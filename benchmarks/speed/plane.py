"""A control plane on loopback, with Node objects and no kubelets, and the jobs that both sides are given."""

import json
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jobkit.api import Api
from jobkit.client.sharing import Sharing
from jobkit.model import GPU, VOLUME_CLAIM, Json
from tests.api.control_plane import NAMESPACE, ControlPlane
from tests.support import eventually

STOCK_JOBS = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
NO_RATE_LIMITS = ("--kube-api-qps=5000", "--kube-api-burst=5000")
CLIENTS = 8


@contextmanager
def control_plane(nodes: int) -> Iterator[ControlPlane]:
    with tempfile.TemporaryDirectory() as folder:
        plane = ControlPlane(Path(folder))
        try:
            plane.start()
            for name in ("a", "b"):
                plane.api.call("DELETE", f"/api/v1/nodes/{name}")
            _add_nodes(plane, {f"node{number}" for number in range(nodes)})
            yield plane
        finally:
            plane.stop()


def together(action: Callable[[Any], object], items: Iterable[Any]) -> None:
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(action, items))


def _add_nodes(plane: ControlPlane, names: set[str]) -> None:
    room = {"cpu": "64", "memory": "512Gi", "pods": "110", GPU: "8"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    nodes = ({"metadata": {"name": name}, "status": status} for name in sorted(names))
    together(lambda node: plane.api.call("POST", "/api/v1/nodes", node), nodes)
    # `jobkit submit` judges a job by the scheduler's report, which follows the nodes after a moment.
    overview = Sharing(plane.api).overview
    eventually(lambda: {node["name"] for node in overview()["nodes"]} == names, "the nodes to be known")


def start_stock_controllers(plane: ControlPlane) -> None:
    """kube-scheduler, which binds both sides' pods, and the Job controller."""
    volume = {
        "accessModes": ["ReadWriteMany"],
        "capacity": {"storage": "1Ti"},
        "storageClassName": "none",
        "claimRef": {"namespace": NAMESPACE, "name": VOLUME_CLAIM},
        "hostPath": {"path": "/mnt/shared", "type": "Directory"},
    }
    plane.api.call("POST", "/api/v1/persistentvolumes", {"metadata": {"name": "shared"}, "spec": volume})
    flags = (f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0", *NO_RATE_LIMITS)
    plane.spawn("kube-scheduler", plane.tools / "kube-scheduler", *flags)
    controllers = "--controllers=job,persistentvolume-binder"
    plane.spawn("controllers", plane.tools / "kube-controller-manager", *flags, controllers)
    claim = f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims/{VOLUME_CLAIM}"
    eventually(lambda: plane.api.call("GET", claim)["status"]["phase"] == "Bound", "the user's volume")


def _template(gpus: int, image: str, command: list[str]) -> Json:
    resources = {"requests": {"cpu": "100m"}, "limits": {GPU: str(gpus)}}
    return {"spec": {"containers": [{"name": "main", "image": image, "command": command, "resources": resources}]}}


def training_job(name: str, tasks: int, gpus: int, image: str = "train", command: Iterable[str] = ("train",)) -> Json:
    role = {"name": "worker", "replicas": tasks, "template": _template(gpus, image, list(command))}
    return {"apiVersion": "jobkit.dev/v1", "kind": "TrainingJob", "metadata": {"name": name}, "spec": {"roles": [role]}}


def indexed_job(name: str, tasks: int, gpus: int, image: str = "train", command: Iterable[str] = ("train",)) -> Json:
    template = _template(gpus, image, list(command))
    template["spec"]["restartPolicy"] = "Never"
    spec = {"completionMode": "Indexed", "completions": tasks, "parallelism": tasks, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def events(api: Api, path: str, **query: str) -> Iterator[Json]:
    """Whatever happens there from now on. The watch is open when this returns."""
    version = api.call("GET", path, limit="1")["metadata"]["resourceVersion"]
    reply = api.send("GET", path, {"watch": 1, "resourceVersion": version, **query})

    def follow() -> Iterator[Json]:
        rest = b""
        for chunk in api.chunks(reply):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from map(json.loads, lines)

    return follow()


def cpu_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def until_quiet(*pids: int, share: float = 0.15) -> None:
    """So that no run pays for what the last one left to do."""
    while True:
        before = sum(map(cpu_seconds, pids))
        time.sleep(0.3)
        if sum(map(cpu_seconds, pids)) - before < 0.3 * share:
            return
