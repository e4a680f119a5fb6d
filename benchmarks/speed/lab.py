"""On the lab: two tasks on two hosts start, halt and resume. And what a second submit of a large project costs."""

import os
import random
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.speed import plane as bare
from benchmarks.speed import portal
from benchmarks.speed.results import Amount, Ratio, Result, in_turns
from jobkit.api import Api
from jobkit.client import Client
from jobkit.formats import load
from jobkit.model import VOLUME_CLAIM, Json, jobs_path
from jobkit_ops.lab.layout import LAB, SHARED
from tests.api.control_plane import NAMESPACE, PODS
from tests.proxy import Proxy
from tests.support import PROGRAMS, eventually, run

KUBECONFIG, ROUNDS, TASKS, GPUS = LAB / "users/demo.kubeconfig", 9, 2, 4
# The program itself says that it runs.
SCRIPT = "trap 'exit 143' TERM; touch /jobkit/benchmark/$HOSTNAME; sleep 1000 & wait"
FILES, FILE_BYTES, LARGE_FILE_BYTES = 2000, 250_000, 1_000_000
SIDECAR = {"name": "sidecar", "command": ["sh", "-c", "trap exit TERM; sleep 1000 & wait"], "restartPolicy": "Always"}
# Each changes a pod, on both sides.
KINDS: dict[str, Callable[[Json, str], object]] = {
    "A gang": lambda pod, image: None,
    "Not root": lambda pod, image: pod.update(securityContext={"runAsUser": 1000}),
    "With a sidecar": lambda pod, image: pod.update(initContainers=[SIDECAR | {"image": image}]),
}


def volume_of(admin: Api) -> Path:
    claim = admin.call("GET", f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims/{VOLUME_CLAIM}")
    volume = admin.call("GET", f"/api/v1/persistentvolumes/{claim['spec']['volumeName']}")
    return SHARED / Path(volume["spec"]["hostPath"]["path"]).relative_to("/mnt/shared")


class Stopwatch:
    def __init__(self, admin: Api) -> None:
        self._admin, self._marks = admin, volume_of(admin) / "benchmark"

    def until_running(self, action: Callable[[], object]) -> float:
        shutil.rmtree(self._marks, ignore_errors=True)
        self._marks.mkdir()
        self._marks.chmod(0o777)
        began = time.monotonic()
        action()
        eventually(lambda: len(os.listdir(self._marks)) == TASKS, "the processes to run", pause=0.005)
        return time.monotonic() - began

    def until_gone(self, action: Callable[[], object]) -> float:
        events, began = bare.events(self._admin, PODS), time.monotonic()
        action()
        for _ in range(TASKS):
            next(event for event in events if event["type"] == "DELETED")
        return time.monotonic() - began

    def life(self, submit: Callable[[], object], path: str) -> Iterator[tuple[str, float]]:
        def suspend(wish: bool) -> object:
            return self._admin.call("PATCH", path, {"spec": {"suspend": wish}})

        # The halt comes once the kubelet has recorded the pods' first readiness probes.
        for what, pause, measure, action in (
            ("submit, until processes run", 1.5, self.until_running, submit),
            ("halt, until pods are gone", 4, self.until_gone, partial(suspend, True)),
            ("resume, until processes run", 1.5, self.until_running, partial(suspend, False)),
        ):
            # The kubelet looks at its pods once a second, so each step starts at another moment of that cycle.
            time.sleep(pause + random.random())
            yield what, measure(action)
        self.until_gone(partial(self._admin.call, "DELETE", path, propagationPolicy="Background"))


def _lives(admin: Api, client: Client, project: Path, kind: str) -> Iterator[Result]:
    watch, image = Stopwatch(admin), client.cluster()["defaultImage"]
    (project / "train.sh").write_text(SCRIPT)
    ours: defaultdict[str, list[float]] = defaultdict(list)
    stock: defaultdict[str, list[float]] = defaultdict(list)
    for number in range(ROUNDS + 1):
        name = f"benchmark-{number}"
        submission = load(project, name=name, replicas=TASKS, gpus=GPUS, command=["sh", "train.sh"])
        KINDS[kind](submission.resource["spec"]["roles"][0]["template"]["spec"], image)
        for what, seconds in watch.life(partial(client.submit, submission), f"{jobs_path(NAMESPACE)}/{name}"):
            ours[what].append(seconds)
        job = bare.indexed_job(name, TASKS, GPUS, image, ["sh", "-c", SCRIPT])
        pod = job["spec"]["template"]["spec"]
        pod["containers"][0]["resources"] = submission.new_job().spec.roles[0].main["resources"]
        KINDS[kind](pod, image)
        pod["volumes"] = [{"name": "volume", "persistentVolumeClaim": {"claimName": VOLUME_CLAIM}}]
        pod["containers"][0]["volumeMounts"] = [{"name": "volume", "mountPath": "/jobkit"}]
        for what, seconds in watch.life(partial(admin.call, "POST", bare.STOCK_JOBS, job), f"{bare.STOCK_JOBS}/{name}"):
            stock[what].append(seconds)
    return (Ratio(f"{kind}: {what}", ours[what][1:], stock[what][1:], 1.1) for what in ours)


def _resubmit(project: Path) -> Result:
    """Counts the body of every request."""
    (code := project / "large").mkdir()
    for number in range(FILES):
        (code / f"part-{number}").write_bytes(os.urandom(FILE_BYTES))
    proxy = Proxy(KUBECONFIG, project)
    client = Client(proxy.kubeconfig)
    for edit in ("echo 1\n", "echo 2\n"):
        (code / "train.sh").write_text(edit)
        proxy.requests.clear()
        name = client.submit(load(code, command=["sh", "train.sh"])).name
        sent = sum(request.size for request in proxy.requests)
        client.remove(name, force=True, purge=True)
    proxy.close()
    return Amount("Resubmitting 500 MB after a one-line edit sends", sent / 1000, "kB", FILES * FILE_BYTES / 1e6)


def _large_project(client: Client, project: Path) -> Result:
    """Time the whole command, and until a job that does nothing has succeeded."""

    def run_in(folder: Path) -> float:
        began = time.monotonic()
        name = run(PROGRAMS / "jobkit", "--kubeconfig", KUBECONFIG, "submit", folder, "--", "true").stdout.strip()
        assert client.wait(name).phase == "Succeeded"
        seconds = time.monotonic() - began
        client.remove(name, purge=True)
        return seconds

    (large := project / "two-gigabytes").mkdir()
    (empty := project / "empty").mkdir()
    for number in range(FILES):
        (large / f"shard-{number}.bin").write_bytes(os.urandom(LARGE_FILE_BYTES))
    time.sleep(3)  # The checksum of a file that has only just been written is not remembered.
    ours, baseline = in_turns(5, partial(run_in, large), partial(run_in, empty))
    client.volume.clean(0)
    what = f"A later job of a 2 GB project takes {median(ours):.2f} s, which is longer than an empty one's by"
    return Amount(what, median(ours) - median(baseline), "s", 3)


def measure() -> Iterator[Result]:
    admin, client = Api(str(LAB / "admin.kubeconfig")), Client(str(KUBECONFIG))
    with tempfile.TemporaryDirectory() as folder:
        for kind in KINDS:
            yield from _lives(admin, client, Path(folder), kind)
        yield _resubmit(Path(folder))
        yield _large_project(client, Path(folder))
    yield from portal.on_the_lab()
