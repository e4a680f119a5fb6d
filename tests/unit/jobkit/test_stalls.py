"""The client against a server on loopback that stops reading for a while, or breaks off its reply."""

import json
import threading
import time
from http.server import ThreadingHTTPServer

import pytest
from kubernetes.client import Configuration

from jobkit import api
from jobkit.errors import Unavailable
from tests.local_services import Replies, serving

CHUNK, CHUNKS = bytes(1 << 20), 64


@pytest.fixture
def upload(tmp_path, monkeypatch):
    """Return a function that uploads more than the sockets hold, to a server that first calls `stall`."""
    monkeypatch.setattr(api, "CONNECT_SECONDS", 0.2)

    def upload(stall):
        class Stalling(Replies):
            def do_POST(self):
                if stall():  # The client has given up.
                    return
                self.reply(200, b"%d" % len(self.rfile.read(int(self.headers["Content-Length"]))))

        with serving(ThreadingHTTPServer(("127.0.0.1", 0), Stalling)) as address:
            kubeconfig = {
                "current-context": "test",
                "contexts": [{"name": "test", "context": {"cluster": "test"}}],
                "clusters": [{"name": "test", "cluster": {"server": f"http://{address}"}}],
            }
            (tmp_path / "config").write_text(json.dumps(kubeconfig))
            client, headers = api.Api(str(tmp_path / "config")), {"Content-Length": str(CHUNKS * len(CHUNK))}
            return client.json(client.send("POST", "/blobs", None, iter([CHUNK] * CHUNKS), headers))

    return upload


def test_an_upload_outlasts_a_stall_that_is_longer_than_the_connect_timeout(upload):
    assert upload(lambda: time.sleep(5 * api.CONNECT_SECONDS)) == CHUNKS * len(CHUNK)


def test_a_stall_that_does_not_end_is_not_blamed_on_the_network(upload, monkeypatch):
    monkeypatch.setattr(api, "STALL_SECONDS", 0.3)
    over = threading.Event()
    with pytest.raises(Unavailable, match="stopped answering") as caught:
        upload(over.wait)
    over.set()
    assert "VPN" not in str(caught.value)


def test_a_reply_that_breaks_off_is_not_called_an_unreachable_cluster():
    class Breaking(Replies):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{")
            self.close_connection = True

    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Breaking)) as address:
        client = api.Api(Configuration(host=f"http://{address}"))
        with pytest.raises(Unavailable, match="broke off"):
            client.call("GET", "/version")
