"""Serves the kubelet. The argument is the folder that holds the host's /sys, /dev and the kubelet's sockets."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from jobkit.model import INFINIBAND
from jobkit_platform.infiniband import adapters, wire

log = logging.getLogger(__name__)
SOCKETS, ENDPOINT = "var/lib/kubelet/device-plugins", "jobkit-infiniband.sock"
# Any number of tasks can share an adapter. The kubelet counts, so there are more shares than a host has pods.
SHARES = 256
POLL_SECONDS, REGISTER_SECONDS = 1, 30


class Plugin:
    def __init__(self, root: Path) -> None:
        self._root, self._socket = root, root / SOCKETS / ENDPOINT

    def serve(self) -> None:
        """Serve until a kubelet that starts removes the socket, which is how it asks plugins to register again."""
        self._socket.unlink(missing_ok=True)
        methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate),
        }
        handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
        server = grpc.server(ThreadPoolExecutor(8), [handler])
        server.add_insecure_port(f"unix:{self._socket}")
        server.start()
        try:
            self._register()
            while self._socket.exists():
                time.sleep(POLL_SECONDS)
        except grpc.RpcError as error:
            log.warning("the kubelet does not answer: %s", error)
            time.sleep(POLL_SECONDS)
        finally:
            server.stop(None).wait()

    def _register(self) -> None:
        # The default authority is the socket's path, which the kubelet's server refuses.
        options = [("grpc.default_authority", "localhost"), ("grpc.max_reconnect_backoff_ms", 1000)]
        with grpc.insecure_channel(f"unix:{self._socket.with_name('kubelet.sock')}", options) as channel:
            register: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/v1beta1.Registration/Register")
            register(wire.register_request(ENDPOINT, INFINIBAND), REGISTER_SECONDS, wait_for_ready=True)

    def _list_and_watch(self, _: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        reported = None
        while context.is_active():
            if (devices := adapters.usable_devices(self._root)) != reported:
                log.info("offering %s", ", ".join(devices) or "nothing, because no InfiniBand port is active")
                yield wire.list_and_watch_response(dict.fromkeys(map(str, range(SHARES)), bool(reported := devices)))
            time.sleep(POLL_SECONDS)

    def _allocate(self, *_: object) -> bytes:
        return wire.allocate_response(adapters.usable_devices(self._root))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    plugin = Plugin(Path(sys.argv[1]))
    while True:
        plugin.serve()
