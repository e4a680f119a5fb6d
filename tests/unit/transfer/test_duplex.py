import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from jobkit_transfer.duplex import allow_two_threads
from tests.support import run


@pytest.fixture
def echoed(tmp_path):
    """A TLS connection whose other end repeats what it is sent."""
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    run("openssl", "req", "-x509", "-newkey=ed25519", "-nodes", "-subj=/CN=echo", "-keyout", key, "-out", certificate)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    near, far = socket.socketpair()

    def echo():
        with context.wrap_socket(far, server_side=True) as line:
            while data := line.recv(100):
                line.sendall(data)

    threading.Thread(target=echo, daemon=True).start()
    with ssl.create_default_context(cafile=certificate).wrap_socket(near, server_hostname="echo") as line:
        allow_two_threads(SimpleNamespace(sock=line))
        line.settimeout(60)
        yield line


def test_a_connection_holds_while_one_thread_reads_and_another_writes(echoed):
    sent, received = bytes(range(256)) * 40, b""
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: [echoed.send(bytes([byte])) for byte in sent])
        while len(received) < len(sent) and (data := echoed.recv(100)):
            received += data
    assert writing.result() == [1] * len(sent)
    assert received == sent


def test_silence_still_ends_a_read(echoed):
    echoed.settimeout(0.01)
    with pytest.raises(TimeoutError):
        echoed.recv(1)
