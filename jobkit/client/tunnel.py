"""A port on this machine's loopback that leads, through the API server, to one on a pod's."""

import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from kubernetes.stream import ws_client
from websocket import WebSocket, WebSocketException

from jobkit.client.api import Api
from jobkit.errors import JobkitError, Unavailable

DATA = b"\0"


class Tunnel(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, api: Api, pod: Callable[[], str], port: int, local_port: int) -> None:
        """`pod` is asked again after a failure, so the tunnel outlasts a halt and a resume."""
        super().__init__(("127.0.0.1", local_port), socketserver.BaseRequestHandler)
        self._api, self._find_pod, self._port, self._pod = api, pod, port, ""
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        try:
            self._connect().close()
        except WebSocketException as error:
            self.server_close()
            cause = str(error).partition(" -+-")[0][:200]
            raise Unavailable(f"The API server does not forward ports ({cause}). A proxy may be in the way.") from error

    def _connect(self) -> WebSocket:
        self._pod = self._pod or self._find_pod()
        path = f"/api/v1/namespaces/{self._api.namespace}/pods/{self._pod}/portforward?ports={self._port}"
        url = ws_client.get_websocket_url(self._api.configuration.host + path)
        headers = {**self._api.authorization(), "sec-websocket-protocol": "v4.channel.k8s.io"}
        try:
            line: WebSocket = ws_client.create_websocket(self._api.configuration, url, headers)
            for _ in range(2):  # the channels for data and for errors each begin with the port's number
                line.recv()
        except (WebSocketException, OSError):
            self._pod = ""
            raise
        return line

    def finish_request(self, request: socket.socket, _: object) -> None:  # type: ignore[override]
        with suppress(JobkitError, WebSocketException, OSError):
            try:
                line = self._connect()
            except WebSocketException:
                line = self._connect()
            with closing(line):
                threading.Thread(target=_send, args=(request, line), daemon=True).start()
                while isinstance(frame := line.recv(), bytes) and frame[:1] == DATA:
                    request.sendall(frame[1:])


def _send(source: socket.socket, line: WebSocket) -> None:
    with suppress(WebSocketException, OSError):
        while data := source.recv(1 << 16):
            line.send_binary(DATA + data)
    with suppress(WebSocketException, OSError):
        line.send_close()
