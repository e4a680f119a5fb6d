"""An array of 10,000 on a full cluster: what it costs to submit and to keep waiting, and a colleague's turn."""

import json
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.speed import plane as bare
from benchmarks.speed.results import Amount, Ratio, Result, in_turns
from jobkit.client import Client
from jobkit.model import jobs_path
from jobkit.model.submission import Submission
from tests.api.control_plane import NAMESPACE, ControlPlane
from tests.support import PROGRAMS, eventually, run

ELEMENTS, NODES, ROUNDS, IDLE_SECONDS, TURNS = 10_000, 8, 7, 20, 100


def _submit(plane: ControlPlane, client: Client, *flags: str) -> float:
    """Time the whole command, and until the scheduler has answered the job."""
    began, words = time.monotonic(), ("submit", "--no-code", "--gpus", "8", *flags, "--", "train")
    name = run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, *words).stdout.strip()
    client.until(client.get(name), lambda job: job.up_to_date)
    seconds = time.monotonic() - began
    client.remove(name, force=True)
    bare.until_quiet(plane.scheduler.pid)
    return seconds


def _end_one(plane: ControlPlane) -> None:
    """There are no kubelets, so the task's end is simulated."""
    pods = eventually(lambda: [it for it in plane.pods() if it["status"]["phase"] == "Pending"], "a placed element")
    first = min(pods, key=lambda pod: int(pod["metadata"]["resourceVersion"]))
    plane.end_pods(first["metadata"]["labels"]["jobkit.dev/job"])


def measure() -> Iterator[Result]:
    with bare.control_plane(NODES) as plane:
        client, guest, pid = Client(plane.user_kubeconfig), Client(plane.guest_kubeconfig), plane.scheduler.pid
        for number in range(NODES):
            client.submit(Submission(bare.training_job(f"earlier{number}", 1, 8)))
        many, one = partial(_submit, plane, client, "--array", f"1-{ELEMENTS}"), partial(_submit, plane, client)
        yield Ratio(f"Submitting {ELEMENTS:,} elements, against one job", *in_turns(ROUNDS, many, one), 2)

        array = bare.training_job("sweep", 1, 8)
        array["spec"]["array"] = {"indexes": f"1-{ELEMENTS}"}
        client.submit(Submission(array))
        for number in range(NODES):
            client.remove(f"earlier{number}", force=True)
        eventually(lambda: len(plane.pods()) == NODES, "the elements to be placed")
        time.sleep(5)
        stored, used = plane.api.call("GET", jobs_path(NAMESPACE))["items"], bare.cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        yield Amount("While they wait, the scheduler uses", (bare.cpu_seconds(pid) - used) / IDLE_SECONDS * 100, "%", 1)
        assert stored == plane.api.call("GET", jobs_path(NAMESPACE))["items"], "a waiting array was written to"
        yield Amount(f"They are {len(stored)} objects in etcd, of", len(json.dumps(stored)) / 1000, "kB", 200)

        guest.submit(Submission(bare.training_job("colleague", 1, 8)))
        eventually(lambda: guest.get("colleague").status.queue, "the colleague to queue")
        ended = 0
        while guest.get("colleague").phase == "Queued":
            _end_one(plane)
            bare.until_quiet(pid)
            ended += 1
        yield Amount("A colleague's job starts once this many have ended", ended, "element(s)", 1)
        guest.remove("colleague", force=True)

        used = bare.cpu_seconds(pid)
        for _ in range(TURNS):
            _end_one(plane)
        bare.until_quiet(pid)
        yield Amount(
            "The scheduler's CPU time for each element", (bare.cpu_seconds(pid) - used) / TURNS * 1e3, "ms", 100
        )
