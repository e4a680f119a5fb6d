"""The notifier, with its own rights, against a real mail server and a webhook receiver on loopback."""

import base64
import json
import subprocess
import sys
import time

import pytest

from jobkit.model.health import Fault, NodeHealth, Response
from jobkit.model.quantities import timestamp
from jobkit.model.reports import CONFIG_MAPS
from jobkit.model.status import Mark
from tests import receivers
from tests.api.control_plane import NAMESPACE, ControlPlane, free_ports
from tests.supervised import UNSHARE
from tests.support import eventually, refusal, role

MAIL_PORT, WEB_PORT = free_ports(2)
WEB = f"http://127.0.0.1:{WEB_PORT}"
HOOK, TOKEN = f"{WEB}/hooks/s3cr3t-t0ken?key=a%20b", "s3cr3t-t0ken"
LONG_AGO = {"status": {"history": [{"phase": "Killed", "reason": "Killed", "time": "2020-01-01T00:00:00Z"}]}}


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    plane = ControlPlane(tmp_path_factory.mktemp("notifier"), notifyAllowed=[f"{WEB}/hooks/", "@lab.test"])
    plane.values["notifier"] = {"mailServer": f"mailto://127.0.0.1:{MAIL_PORT}?from=cluster@lab.test&mode=insecure"}
    plane.values["notifyOperators"] = ["ops@lab.test"]
    try:
        plane.start()
        secret = plane.api.call("GET", "/api/v1/namespaces/jobkit-system/secrets/jobkit-notifier")
        (plane.folder / "notifier.json").write_bytes(base64.b64decode(secret["data"]["settings.json"]))
        yield plane
    finally:
        plane.stop()


class World:
    def __init__(self, plane, folder):
        self._plane, self._folder = plane, folder
        self.start_receivers()
        self.start_notifier()

    def start_receivers(self):
        command = [sys.executable, receivers.__file__, "127.0.0.1", str(MAIL_PORT), str(WEB_PORT), self._folder]
        self.receivers = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self.receivers.stdout.readline()

    def start_notifier(self):
        """As in its pod, its senders end with it."""
        command = [sys.executable, "-m", "jobkit_platform.notifier", self._plane.folder / "notifier.json"]
        rights = self._plane.sign_in("jobkit-system", "jobkit-notifier")
        self.notifier = self._plane.spawn("notifier", *UNSHARE, *command, KUBECONFIG=rights)

    def got(self, kind):
        return receivers.received(self._folder, kind)

    def titles(self, kind="web"):
        return [message["title"].removeprefix("jobkit: ") for message in self.got(kind)]


@pytest.fixture
def world(plane, client, tmp_path):
    yield (world := World(plane, tmp_path))
    plane.stop(world.notifier, world.receivers)
    client.notifications.turn_off()
    log = (plane.folder / "notifier.log").read_text()
    assert "Traceback" not in log
    assert TOKEN not in log


def end(plane, name, code=0, **report):
    plane.start_pods(name, 1)
    plane.end_pods(name, code, **report)


def until_all_is_sent(client, world, title):
    eventually(lambda: title in world.titles() and not client.notifications.outbox().messages, title)


def test_each_gets_one_message_though_the_receivers_are_down_and_the_sender_is_killed(
    plane, client, submit, jobkit, world
):
    client.wait(submit("earlier", kill=True).name)
    plane.api.call("PATCH", f"{client.get('earlier').path}/status", LONG_AGO)
    shown = jobkit("notify", "ann@lab.test", HOOK).stdout
    assert shown.count("delivered") == 2
    plane.stop(world.receivers)
    submit("train")
    end(plane, "train", 1, lastLines="ValueError: <b>no</b> $data")
    eventually(lambda: all(it.error for it in client.notifications.outbox().outcomes.values()), "both to fail")
    assert "Nothing was changed" in refusal(jobkit("notify", f"{WEB}/hooks/other", check=False))
    plane.stop(world.notifier)
    client.remove("train")
    submit("unseen", ttlSecondsAfterFinished=0)
    end(plane, "unseen")
    client.wait("unseen")
    world.start_receivers()
    world.start_notifier()
    until_all_is_sent(client, world, "unseen succeeded")
    plane.stop(world.notifier)
    world.start_notifier()
    jobkit("notify", "--test")
    for kind in ("mail", "web"):
        assert world.titles(kind) == ["This is a test", "train failed", "unseen succeeded", "This is a test"]
        assert "Task worker-0 exited with code 1." in world.got(kind)[1]["message"]
        assert "ValueError: <b>no</b> $data" in world.got(kind)[1]["message"]
    assert (world.got("mail")[1]["to"], world.got("web")[1]["path"]) == (["ann@lab.test"], f"/hooks/{TOKEN}?key=a+b")
    readable = [plane.api.call("GET", path) for path in (f"/api/v1/namespaces/{NAMESPACE}/configmaps", CONFIG_MAPS)]
    assert TOKEN not in json.dumps(readable) + shown + jobkit("notify", "-o", "json").stdout


def test_a_sweep_sends_one_message_and_starts_and_preemptions_come_on_request(
    plane, client, submit, reaches, jobkit, world
):
    jobkit("notify", HOOK, "--no-test")
    submit("sweep", array={"indexes": "0-2", "atOnce": 1}, notify=["start", "end"])
    for index in range(3):
        plane.start_pods(f"sweep--{index}", 1)
        reaches("sweep", "Running")
        plane.end_pods(f"sweep--{index}", index, lastLines=f"broke {index}")
    until_all_is_sent(client, world, "sweep failed")
    assert "These did not succeed: 1-2." in world.got("web")[1]["message"]
    assert "broke 1" in world.got("web")[1]["message"]
    submit("low", role(replicas=2, gpus=4), notify=["start", "preempt"])
    plane.start_pods("low", 2)
    reaches("low", "Running")
    submit("high", role(gpus=4), priority=9, notify=["never"])
    reaches("low", "Halting")
    plane.end_pods("low", 143, stopped=True)
    until_all_is_sent(client, world, "low was preempted")
    assert world.titles() == ["sweep has started", "sweep failed", "low has started", "low was preempted"]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        (f"{WEB}/inner", "has not allowed that place"),
        (f"{WEB}/hooks/moved", "has not allowed that place"),
        (f"{WEB}/hooks/%2e%2e/inner", "has not allowed that place"),
        ("ann@elsewhere.test", "has not allowed mail to @elsewhere.test"),
    ],
)
def test_a_destination_that_is_not_listed_is_never_called(client, jobkit, world, address, cause):
    assert cause in refusal(jobkit("notify", address, check=False))
    assert world.got("web") == world.got("mail") == []
    assert client.notifications.wishes() is None


def test_a_receiver_that_hangs_holds_up_no_other(plane, client, submit, jobkit, world):
    jobkit("notify", f"{WEB}/hooks/hangs", HOOK, "--no-test")
    for name in ("a", "b"):
        client.wait(submit(name, kill=True).name)
    eventually(lambda: world.titles() == ["a was killed", "b was killed"])
    eventually(lambda: [len(message.owed) for message in client.notifications.outbox().messages] == [1, 1])


def test_an_owner_hears_of_a_hang_and_the_operators_of_a_sick_card(plane, client, submit, reaches, jobkit, world):
    jobkit("notify", HOOK)
    submit("stuck")
    plane.start_pods("stuck", 1)
    status = reaches("stuck", "Running").status
    status.attempts[0].marks.append(Mark("Hung", "It seems to hang.", timestamp(time.time())))
    plane.api.call(
        "PATCH", f"{client.get('stuck').path}/status", {"status": {"attempts": status.to_json()["attempts"]}}
    )
    until_all_is_sent(client, world, "stuck seems to hang")
    node, fault = "/api/v1/nodes/b", Fault("1", Response.NODE, "GPU 0 has left the bus.", "Cycle it.", time.time())
    plane.api.call("PATCH", node, NodeHealth([fault], time.time()).patch(plane.api.call("GET", node)))
    try:
        eventually(lambda: "b has a fault" in world.titles("mail"))
        (mail,) = (it for it in world.got("mail") if "b has a fault" in it["title"])
        assert "GPU 0 has left the bus. The node gets no new jobs." in str(mail)
        assert "b has a fault" not in world.titles()
    finally:
        plane.api.call("PATCH", node, NodeHealth().patch(plane.api.call("GET", node)))
