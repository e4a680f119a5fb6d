"""The client against a server on loopback that stops reading for a while."""

import json
import threading
import time
from http.server import ThreadingHTTPServer

import pytest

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
