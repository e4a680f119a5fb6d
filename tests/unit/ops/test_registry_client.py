"""How the registry client logs in, against a server on loopback."""

import base64
import io
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from jobkit.errors import Forbidden
from jobkit.registry import Repository, digest_of

LOGIN = f"Basic {base64.b64encode(b'ada:secret').decode()}"


class Registry(BaseHTTPRequestHandler):
    """Each token is good for one request, so every request with a body is sent twice."""

    def answer(self):
        server, given = self.server, self.headers["Authorization"]
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.path.startswith("/token"):
            return self.reply(200 if given == LOGIN else 401, json.dumps({"token": f"t{server.served}"}))
        if given != {"Basic": LOGIN, "Bearer": f"Bearer t{server.served}"}[server.scheme]:
            return self.reply(401, **{"WWW-Authenticate": f'{server.scheme} realm="{server.url}/token",scope="a b"'})
        server.served += 1
        server.received += [body] if body else []
        return self.reply({"HEAD": 404, "POST": 202, "PUT": 201}[self.command], Location="/upload")

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def reply(self, status, text="", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(params=["Basic", "Bearer"])
def registry(request):
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        server.url, server.scheme = f"http://127.0.0.1:{server.server_port}", request.param
        server.served, server.received = 0, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_push_logs_in_as_often_as_it_is_asked_to(registry):
    repository = Repository(registry.url, "users/ada/model", ("ada", "secret"))
    assert repository.push_blob(digest_of(b"layer"), lambda: io.BytesIO(b"layer"), "platform/pytorch")
    digest = repository.push_manifest("v1", {"mediaType": "any"})
    assert list(map(digest_of, registry.received)) == [digest_of(b"layer"), digest]


@pytest.mark.parametrize("login", [None, ("ada", "wrong")])
def test_a_wrong_login_is_refused(registry, login):
    with pytest.raises(Forbidden):
        Repository(registry.url, "users/ada/model", login).manifest("v1")


@pytest.mark.parametrize("registry", ["Basic"], indirect=True)
def test_a_push_outlasts_a_stall_that_is_longer_than_the_connect_timeout(registry, monkeypatch):
    monkeypatch.setattr("jobkit.registry.TIMEOUT", (0.2, 120))
    monkeypatch.setattr(Registry, "do_PUT", lambda self: time.sleep(0.6) or self.answer())
    layer = bytes(64 << 20)
    Repository(registry.url, "a", ("ada", "secret")).push_blob(digest_of(layer), lambda: io.BytesIO(layer), "b")
    assert list(map(len, registry.received)) == [len(layer)]
