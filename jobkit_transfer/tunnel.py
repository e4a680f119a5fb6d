"""Forwards a port on this machine's loopback, through the API server, to a port on a pod's."""

import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import closing, suppress

import tenacity
import urllib3
from kubernetes.stream import ws_client
from websocket import WebSocket, WebSocketException

from jobkit.api import Api
from jobkit.errors import JobkitError, TimedOut, Unavailable
from jobkit.model import SERVICE_LABEL
from jobkit.model.job import Job
from jobkit_transfer import tasks
from jobkit_transfer.duplex import allow_two_threads
from jobkit_transfer.gate import Admitted, Gate, is_this_users
from jobkit_transfer.protocol import JobClient

DATA = b"\0"
ANSWER_SECONDS = 600


class Tunnel(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 64

    def __init__(
        self, api: Api, pod: Callable[[], str], port: int, local_port: int, gated: bool = True, needs_token: bool = True
    ) -> None:
        """`pod` is asked again after a failure, so the tunnel outlasts a halt and a resume."""
        super().__init__(("127.0.0.1", local_port), socketserver.BaseRequestHandler)
        self._api, self._find_pod, self._port, self._pod = api, pod, port, ""
        self._gate = Gate(self.server_address[1], needs_token) if gated else None
        self.url = f"http://127.0.0.1:{self.server_address[1]}/{self._gate.token if self._gate else ''}".rstrip("/")
        try:
            self._connect().close()
        except WebSocketException as error:
            self.server_close()
            cause = str(error).partition(" -+-")[0][:200]
            raise Unavailable(f"The API server does not forward ports ({cause}). A proxy may be in the way.") from error

    def _connect(self) -> WebSocket:
        self._pod = self._pod or self._find_pod()
        path = f"{self._api.namespace_path}/pods/{self._pod}/portforward?ports={self._port}"
        url = ws_client.get_websocket_url(self._api.configuration.host + path)
        headers = {**self._api.authorization(), "sec-websocket-protocol": "v4.channel.k8s.io"}
        try:
            line: WebSocket = ws_client.create_websocket(self._api.configuration, url, headers)
            allow_two_threads(line)
            for _ in range(2):  # The channels for data and for errors each begin with the port's number.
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
                    if headers and b"\n" in data:  # The headers follow the reply's status line.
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


def open_tunnel(
    client: JobClient, job: Job, port: int | None, task: str | None, local_port: int, needs_token: bool
) -> Tunnel:
    """Start forwarding in the background. For a service, also wait until its program answers."""
    port, task = tasks.choose_port(job, port, task)

    def pod() -> str:
        return str(tasks.running_pod(client.api, client.get(job.name), task)["metadata"]["name"])

    def check_running(_: object) -> None:
        if (latest := client.get(job.name)).finished or latest.spec.suspend:
            raise JobkitError(f"{job.name} is {latest.phase}. See `jobkit status {job.name}`.")

    tunnel = Tunnel(client.api, pod, port, local_port, needs_token=needs_token)
    threading.Thread(target=tunnel.serve_forever, daemon=True).start()
    if SERVICE_LABEL in job.labels:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(urllib3.exceptions.HTTPError),
            after=check_running,
            wait=tenacity.wait_fixed(0.5),
            stop=tenacity.stop_after_delay(ANSWER_SECONDS),
        )
        try:
            retrying(urllib3.request, "GET", tunnel.url, retries=False, timeout=30)
        except tenacity.RetryError as error:
            raise TimedOut(f"{job.name} runs, and does not answer. See `jobkit logs {job.name}`.") from error
    return tunnel
