"""site.yml is interrupted, or loses a worker, under a running job."""

import pytest

from tests.lab.faults import hosts
from tests.lab.playbook_runs import interrupt_site, read_until, start_site

pytestmark = pytest.mark.slow
DAEMON_FILE = "/etc/docker/daemon.json"


def change(mark):
    """Something to do for every host, and for two charts."""
    users = [{"name": "demo", "groups": ["vision"]}, {"name": "guest", "groups": ["nlp"]}, {"name": mark}]
    return {"docker_daemon_settings": {"labels": [f"mark={mark}"]}, "scheduler_replicas": 2, "cluster_users": users}


def test_a_change_is_interrupted_again_and_again(arena, dice, injected):
    arena.trains(gang := arena.submit(tasks=2, gpus=4))
    while interrupt_site(dice, dice.randint(1, 2), **change("interrupted")):
        injected("site.yml interrupted")
        arena.trains(gang)
    assert not any(arena.lab.site(**change("interrupted")).changed.values())
    assert interrupt_site(dice, 1)
    injected("site.yml interrupted")
    arena.lab.site()
    assert "user-interrupted" not in arena.lab.admin("get", "rolebindings,pods", "--all-namespaces")
    assert arena.job(gang).status.attempt == 1
    arena.lab.admin("delete", "namespace", "user-interrupted")
    arena.settle()


@pytest.mark.parametrize("when", ["PLAY [Check the inventory", "PLAY [Install containerd"])
def test_the_other_hosts_are_brought_up_to_date_without_an_unreachable_worker(arena, dice, injected, when):
    arena.trains(job := arena.submit(gpus=4, on="worker1"))
    mark = f"mark-{dice.getrandbits(32)}"
    settings = {"docker_daemon_settings": {"labels": [f"mark={mark}"]}, "scheduler_notebook_idle_seconds": 1234}
    with start_site(**settings) as run:
        read_until(run, lambda line: line.startswith(when))
        with hosts.cut_off(arena, "worker2"):
            injected("worker unreachable during site.yml")
            said = run.communicate()[0]
    assert (run.returncode != 0, "Not up to date: worker2." in said) == (True, True), said[-4000:]
    assert [mark in hosts.on(host, f"cat {DAEMON_FILE}") for host in ("worker1", "worker2")] == [True, False]
    assert arena.client.cluster()["notebookIdleSeconds"] == 1234
    assert "via 10.213.0.12" in hosts.on("worker1", "ip route")
    arena.lab.site(docker_daemon_settings=settings["docker_daemon_settings"])
    assert mark in hosts.on("worker2", f"cat {DAEMON_FILE}")
    assert arena.job(job).status.attempt == 1
    arena.settle()
