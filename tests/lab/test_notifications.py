"""A real mail server and a webhook receiver, on a lab host's network."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from jobkit_ops.lab.layout import ALL_HOSTS
from tests import receivers
from tests.lab.operating import in_network_of
from tests.support import eventually

pytestmark = pytest.mark.slow
HOST, MAIL_PORT, WEB_PORT = ALL_HOSTS["worker2"], 2525, 8025
HOOKS = f"http://{HOST.address}:{WEB_PORT}/hooks"
NOTIFIER = ("--namespace=jobkit-system", "--selector=app.kubernetes.io/name=jobkit-notifier")


@contextmanager
def receiving(folder):
    program = [sys.executable, receivers.__file__, HOST.address, str(MAIL_PORT), str(WEB_PORT), folder]
    with subprocess.Popen([*in_network_of(HOST), *program], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline()
            yield
        finally:
            server.kill()


@pytest.fixture
def allowed(lab):
    mail_server = f"mailto://{HOST.address}:{MAIL_PORT}?from=cluster@lab.test&mode=insecure"
    lab.site(
        "--tags", "scheduler", scheduler_notify_allowed=[HOOKS, "@lab.test"], scheduler_notify_mail_server=mail_server
    )
    yield
    lab.jobkit("notify", "--off")
    lab.site("--tags", "scheduler")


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
