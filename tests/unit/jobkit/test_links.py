"""The links of `jobkit open` and `jobkit tensorboard`. A plain connection stands in for the API server's forwarding."""

import os
import socket
import socketserver
import subprocess
from http.server import ThreadingHTTPServer
from unittest.mock import MagicMock
from urllib.parse import urlsplit

import pytest
import requests

from jobkit.client import Job
from jobkit.errors import JobkitError
from jobkit.model import SERVICE_LABEL
from jobkit_platform.portal.sessions import COOKIE_PREFIX
from jobkit_transfer.tunnel import DATA, Tunnel, open_tunnel
from tests.local_services import Replies, serving
from tests.support import role, run, training_job


class Line:
    def __init__(self, address):
        self._socket = socket.create_connection(address)
        self.close = self._socket.close

    def send_binary(self, frame):
        self._socket.sendall(frame[1:])

    def send_close(self):
        self._socket.shutdown(socket.SHUT_RDWR)

    def recv(self):
        return (data := self._socket.recv(1 << 16)) and DATA + data


class Echo(Replies):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.reply(200, self.path.encode() + self.rfile.read(int(self.headers.get("Content-Length", 0))))

    do_POST = do_GET


class Greeter(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello ")
        self.wfile.write(self.rfile.readline())


@pytest.fixture
def link(request, monkeypatch):
    task = ThreadingHTTPServer(("127.0.0.1", 0), getattr(request, "param", Echo))
    task.handle_error = lambda *_: None
    monkeypatch.setattr(Tunnel, "_connect", lambda _: Line(task.server_address))
    tunnel = Tunnel(None, str, 0, 0)
    tunnel.server_port = tunnel.server_address[1]
    with serving(task), serving(tunnel):
        yield tunnel.url


def test_the_port_alone_lets_nobody_in(link):
    address, cookie = f"http://{urlsplit(link).netloc}", {f"jobkit-link-{urlsplit(link).port}": "0" * 32}
    for path in ("/", "/data", f"/{'0' * 32}/"):
        assert requests.get(address + path, cookies=cookie, timeout=30).status_code == 403


def test_curl_works_with_the_link_and_with_paths_below_it(link):
    assert run("curl", "-sf", link, f"{link}/a?b=c", f"{link}?d").stdout == "//a?b=c/?d"
    assert (
        run("curl", "-sf", "--data-binary", "@-", f"{link}/a", stdin="x" * 2_000_000).stdout == "/a" + "x" * 2_000_000
    )


def test_a_browser_trades_the_link_for_a_cookie(link):
    browser, address = requests.Session(), f"http://{urlsplit(link).netloc}"
    browser.headers["Accept"] = "text/html,*/*"
    for _ in range(2):
        assert browser.get(f"{link}/?a=b", timeout=30).url == f"{address}/?a=b"
        assert browser.get(f"{address}/script.js", timeout=30).text == "/script.js"


@pytest.mark.parametrize("link", [Greeter], indirect=True)
def test_another_protocol_works_for_the_links_own_user_only(link):
    talk = f"exec 3<>/dev/tcp/127.0.0.1/{urlsplit(link).port}; "
    assert run("bash", "-c", talk + "head -c 6 <&3; echo there >&3; cat <&3").stdout == "hello there\n"
    if os.getuid() == 0:
        command = ["bash", "-c", talk + r"printf 'there\n\n' >&3; cat <&3"]
        assert subprocess.run(command, user=65534, cwd="/", capture_output=True, check=True).stdout == b""


class Cookies(Echo):
    def do_GET(self):
        self.reply(200, self.headers.get("Cookie", "").encode())


@pytest.mark.parametrize("needs_token", [True, False], ids=["a port", "a notebook"])
def test_a_task_gets_neither_the_portals_cookie_nor_another_links(monkeypatch, needs_token):
    task = ThreadingHTTPServer(("127.0.0.1", 0), Cookies)
    monkeypatch.setattr(Tunnel, "_connect", lambda _: Line(task.server_address))
    tunnel, browser = Tunnel(None, str, 0, 0, needs_token=needs_token), requests.Session()
    tunnel.server_port = tunnel.server_address[1]
    browser.cookies.update({COOKIE_PREFIX + "session": "secret", "theme": "dark", "jobkit-link-1": "secret"})
    with serving(task), serving(tunnel):
        assert [browser.get(tunnel.url, timeout=30).text for _ in range(3)] == ["theme=dark"] * 3


class Starting(Echo):
    """The program hangs up on the first two requests."""

    requests = 0

    def do_GET(self):
        Starting.requests += 1
        self.close_connection = True
        if Starting.requests > 2:
            super().do_GET()


def test_a_services_link_is_given_once_its_program_answers_unless_it_is_halted(monkeypatch):
    job = Job(training_job("job", role()))
    job.labels[SERVICE_LABEL], job.spec.roles[0].main["ports"] = "tensorboard", [{"containerPort": 6006}]
    client = MagicMock(**{"get.return_value": job})
    task = ThreadingHTTPServer(("127.0.0.1", 0), Starting)
    monkeypatch.setattr(Tunnel, "_connect", lambda _: Line(task.server_address))
    with serving(task):
        open_tunnel(client, job, None, None, 0, needs_token=True).shutdown()
        assert Starting.requests == 3
        Starting.requests, job.spec.suspend = 0, True
        with pytest.raises(JobkitError, match="jobkit status job"):
            open_tunnel(client, job, None, None, 0, needs_token=True)
