"""A port on this machine's loopback that leads, through the API server, to one on a pod's."""

import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from kubernetes.stream import ws_client
from websocket import WebSocket, WebSocketException

from jobkit.api import Api
from jobkit.client.gate import Admitted, Gate, is_this_users
from jobkit.errors import JobkitError, Unavailable

DATA = b"\0"


class Tunnel(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, api: Api, pod: Callable[[], str], port: int, local_port: int, gated: bool = True) -> None:
        """`pod` is asked again after a failure, so the tunnel outlasts a halt and a resume."""
        super().__init__(("127.0.0.1", local_port), socketserver.BaseRequestHandler)
        self._api, self._find_pod, self._port, self._pod = api, pod, port, ""
        self._gate = Gate(self.server_address[1]) if gated else None
        self.url = f"http://127.0.0.1:{self.server_address[1]}" + (f"/{self._gate.token}" if self._gate else "")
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
            # The user's own connection is made at once, since in some protocols the server speaks first.
            is_own = bool(self._gate) and is_this_users(request)
            admitted = None
            if self._gate and not is_own and not (admitted := self._gate.admit(request, is_own)):
                return
            try:
                line = self._connect()
            except WebSocketException:
                line = self._connect()
            with closing(line):
                headers = bytearray()
                threading.Thread(target=self._send, args=(request, line, admitted, headers), daemon=True).start()
                while isinstance(frame := line.recv(), bytes) and frame[:1] == DATA:
                    data = frame[1:]
                    if headers and b"\n" in data:  # they follow the reply's status line
                        data = data.replace(b"\n", b"\n" + headers, 1)
                        headers.clear()
                    request.sendall(data)

    def _send(self, source: socket.socket, line: WebSocket, admitted: Admitted | None, headers: bytearray) -> None:
        with suppress(WebSocketException, OSError):
            admitted = admitted or (self._gate.admit(source, is_own=True) if self._gate else Admitted(b"", b""))
            if admitted:
                headers += admitted.reply_headers
                if admitted.received:
                    line.send_binary(DATA + admitted.received)
                while data := source.recv(1 << 16):
                    line.send_binary(DATA + data)
        with suppress(WebSocketException, OSError):
            line.send_close()
