"""The requests of an elastic job to a scheduler that fails. AdaptDL and its scheduler are simulated here."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.support import PROJECT

ADAPTDL = {
    "__init__.py": "",
    "_signal.py": "import signal\ngot = []\nsignal.signal(15, lambda *_: got.append(1))\nget_exit_flag = lambda: got",
    "torch.py": "import requests, adaptdl._signal\nask = lambda url: requests.get(url=url).status_code",
    "sched_hints.py": "import requests\nask = lambda url: requests.put(url=url, data='{}')",
}
WAITING = "jobkit: waiting for AdaptDL's scheduler, which does not answer\n"


@pytest.fixture
def scheduler():
    """It refuses connections until it is told to listen."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(60)
        yield server


@pytest.fixture
def ask(scheduler, tmp_path):
    (tmp_path / "adaptdl").mkdir()
    for name, text in ADAPTDL.items():
        (tmp_path / "adaptdl" / name).write_text(text)
    url, replicas = "http://{}:{}".format(*scheduler.getsockname()), []
    variables = {"ADAPTDL_SUPERVISOR_URL": url, "PYTHONPATH": f"{PROJECT}/jobkit_task/boot:{PROJECT}", "no_proxy": "*"}

    def ask(module):
        command = [sys.executable, "-c", f"from adaptdl.{module} import ask; print(ask({url!r}))"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        replicas.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, **pipes))
        return replicas[-1]

    yield ask
    for replica in replicas:
        with replica:
            replica.kill()


def test_a_replica_asks_for_its_peers_until_it_has_an_answer(scheduler, ask):
    replica = ask("torch")
    assert replica.stdout.readline() == WAITING
    scheduler.listen()
    for reply in (b"", b"HTTP/1.0 500 Error\r\n\r\n", b"HTTP/1.0 200 OK\r\n\r\n"):
        with scheduler.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(reply)
    assert (replica.communicate()[0], replica.returncode) == ("200\n", 0)


def test_a_halt_ends_the_wait(ask):
    replica = ask("torch")
    assert replica.stdout.readline() == WAITING
    replica.terminate()
    assert replica.wait(60) == 128 + signal.SIGTERM


def test_a_silent_scheduler_does_not_hold_up_the_step_that_sends_hints(scheduler, ask):
    scheduler.listen()
    assert "ReadTimeout" in ask("sched_hints").communicate(timeout=60)[0]
