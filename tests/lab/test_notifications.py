import pytest

from tests import receivers
from tests.lab import notifying
from tests.lab.notifying import HOOKS, receiving
from tests.support import eventually

pytestmark = pytest.mark.slow
NOTIFIER = ("--namespace=jobkit-system", "--selector=app.kubernetes.io/name=jobkit-notifier")


@pytest.fixture
def allowed(lab):
    with notifying.allowed(lab):
        yield


def test_each_receiver_gets_its_one_message_although_the_sender_is_killed_in_between(lab, allowed, tmp_path):
    with receiving(tmp_path):
        lab.jobkit("notify", "demo@lab.test", f"{HOOKS}/token")
    job = lab.submit("--no-code", "--array", "0-2", "--", "echo the data is missing; exit {{element}}")
    assert lab.jobkit("wait", job, check=False).returncode == 1
    eventually(lambda: all(it.error for it in lab.client.notifications.outbox().outcomes.values()), "both to fail")
    lab.admin("delete", "pod", *NOTIFIER, "--now")
    with receiving(tmp_path):
        eventually(lambda: not lab.client.notifications.outbox().messages, "both to be delivered", pause=0.5)
        lab.admin("delete", "pod", *NOTIFIER, "--now")
        lab.jobkit("notify", "--test")
    for kind in ("mail", "web"):
        _, message, last = receivers.received(tmp_path, kind)
        assert (message["title"], last["title"]) == (f"jobkit: {job} failed", "jobkit: This is a test")
        assert "These did not succeed: 1-2." in message["message"]
        assert "the data is missing" in message["message"]
