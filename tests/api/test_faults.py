"""Faults that need no hosts. tests/lab/faults has the rest."""

import json
import socket
from contextlib import contextmanager

from jobkit_platform.common.portable.placeholders import Placeholders
from jobkit_platform.scheduler.leadership import LEASES, NAME
from tests.proxy import Fault, Proxy
from tests.support import eventually, role


@contextmanager
def scheduler_behind_a_proxy(plane):
    proxy = Proxy(plane.scheduler_kubeconfig, plane.folder)
    plane.stop(plane.scheduler)
    plane.start_scheduler(KUBECONFIG=proxy.kubeconfig)
    try:
        yield proxy
    finally:
        plane.stop(plane.scheduler)
        proxy.close()
        plane.start_scheduler()


def test_a_job_whose_status_cannot_be_written_gives_its_room_to_the_next(plane, submit, reaches):
    with scheduler_behind_a_proxy(plane) as proxy:
        proxy.meddle = lambda request: Fault(500) if request.path.endswith("/cursed/status") else None
        submit("cursed", role(replicas=2, gpus=4))
        eventually(lambda: any("/cursed/" in request.path for request in proxy.requests))
        submit("next", role(replicas=2, gpus=4))
        reaches("next", "NoRoom")
        reaches("next", "Starting")


def test_a_stand_by_that_has_read_ahead_still_sees_the_last_leaders_last_placement(plane, client, submit, reaches):
    whole = role(replicas=2, gpus=4)
    submit("example", whole)
    placed = reaches("example", "Starting").resource["status"]
    client.remove("example", force=True)
    eventually(lambda: not plane.pods())
    plane.stop(plane.scheduler)
    removed, _ = submit("removed", whole), submit("older", whole)

    proxy = Proxy(plane.scheduler_kubeconfig, plane.folder)
    proxy.meddle = lambda request: Fault(500) if request.method == "PUT" and "/leases/" in request.path else None
    plane.api.call("PATCH", f"{LEASES}/{NAME}", {"spec": {"holderIdentity": "silent", "leaseDurationSeconds": 2}})
    plane.start_scheduler(KUBECONFIG=proxy.kubeconfig)
    try:
        eventually(lambda: any(request.path.endswith("/trainingjobs") for request in proxy.requests), "it to read", 60)
        eventually(lambda: all("/leases/" in request.path for request in proxy.requests[-4:]), "it to have read", 60)
        assert not any(request.is_write for request in proxy.requests)
        plane.api.call("DELETE", removed.path)
        plane.api.call("PATCH", f"{submit('late', whole).path}/status", {"status": placed})
        proxy.meddle = lambda _: None
        reaches("older", "NoRoom")
        plane.start_pods("late", 2)
        plane.end_pods("late")
        reaches("older", "Starting")
    finally:
        plane.stop(plane.scheduler)
        proxy.close()
        plane.api.call("PATCH", f"{LEASES}/{NAME}", {"spec": {"holderIdentity": None}})
        plane.start_scheduler()


def test_an_idle_scheduler_asks_for_nothing_but_its_lease(plane, submit, reaches):
    with scheduler_behind_a_proxy(plane) as proxy:
        submit("running", role(replicas=2, gpus=4))
        plane.start_pods("running", 2)
        submit("waiting", role(gpus=1))
        reaches("waiting", "NoRoom")
        # Three renewals, of a read and a write each.
        eventually(lambda: all("/leases/" in request.path for request in proxy.requests[-6:]), "it to fall silent", 60)


def test_a_registry_that_hangs_holds_up_no_look_up_at_another(plane, submit, reaches):
    def from_registry(port):
        wanted = role()
        wanted["template"]["spec"]["containers"] = [{"name": "main", "image": f"127.0.0.1:{port}/image"}]
        return wanted

    with socket.create_server(("127.0.0.1", 0), backlog=100) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for number in range(70):
            submit(f"stuck-{number}", from_registry(silent.getsockname()[1]))
        submit("other", from_registry(closed.getsockname()[1]))
        reaches("other", "RegistryUnavailable")
        assert reaches("stuck-69", "LookingUpImage")


def test_the_pods_of_a_large_job_stay_small_and_its_tasks_still_get_tf_config(plane, submit):
    submit("large", role(replicas=2000, gpus=4, gang=False), role("ps", replicas=2))
    pod = eventually(lambda: [pod for pod in plane.pods("large") if pod["spec"]["hostname"] == "worker-1"])[0]
    assert len(json.dumps(pod["spec"])) < 10_000
    settings = json.loads(pod["spec"]["containers"][0]["env"][-1]["value"])
    variables = Placeholders(settings["facts"], settings["sizes"], "worker-1").variables(settings["variables"])
    workers = [f"worker-{index}.large:2222" for index in range(2000)]
    assert json.loads(variables["TF_CONFIG"]) == {
        "cluster": {"worker": workers, "ps": ["ps-0.large:2222", "ps-1.large:2222"]},
        "task": {"type": "worker", "index": 1},
    }
