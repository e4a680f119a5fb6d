"""A client of the Kubernetes API server. It speaks raw JSON, and turns the server's failures into our errors."""

import base64
import json
import math
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlencode

import tenacity
import urllib3
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from jobkit.errors import Forbidden, JobkitError, NotFound, TimedOut, Unavailable, from_status
from jobkit.model import Json
from jobkit.model.watch import EventParser

CONNECT_SECONDS, READ_SECONDS, WATCH_SECONDS = 5, 120, 60
# An upload waits this long for a server that has stalled, as it does while its volume is away.
STALL_SECONDS = 300
# A busy server is asked again after each of these pauses, in seconds.
BUSY_PAUSES = (0.05, 0.1, 0.2, 0.5, 1, 2, 4)
# A write, and a wait, go on for this long while the server does not answer.
WRITE_SECONDS, OUTAGE_SECONDS = 120, 300
# In a policy's refusal, the text after this names the cause and the fix.
POLICY_PREAMBLE = re.compile(r"^.*?ValidatingAdmissionPolicy '.*?' denied request: ")
# This is a file's path, or settings that are already loaded. None stands for the file that kubectl would read.
Kubeconfig = str | Configuration | None
Answer = TypeVar("Answer")
_RETRYING = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type(Unavailable), wait=tenacity.wait_fixed(1), reraise=True
)


class _Busy(Unavailable):
    """The server has turned away a request that is safe to send again."""


class _Connection(urllib3.connection.HTTPConnection):
    """urllib3 has one timeout for connecting and for sending. Here only sending may take longer."""

    def _new_conn(self) -> socket.socket:
        sending, self.timeout = self.timeout, CONNECT_SECONDS
        try:
            connected = super()._new_conn()
        finally:
            self.timeout = sending
        connected.settimeout(urllib3.Timeout.resolve_default_timeout(sending))
        return connected


class _TlsConnection(_Connection, urllib3.connection.HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


def _timeout(body: object) -> urllib3.Timeout:
    if isinstance(body, str | None):
        return urllib3.Timeout(connect=CONNECT_SECONDS, read=READ_SECONDS)
    return urllib3.Timeout(connect=STALL_SECONDS, read=READ_SECONDS if isinstance(body, bytes) else STALL_SECONDS)


def _is_stall(error: Exception) -> bool:
    """Return whether the server took the connection, and then stopped reading or did not reply."""
    cause = getattr(error, "reason", None) or error
    return isinstance(cause, urllib3.exceptions.ReadTimeoutError) or any(type(it) is TimeoutError for it in cause.args)


def retry_through_outage(ask: Callable[[], Answer], deadline: float = math.inf) -> Answer:
    """Call `ask` until the cluster answers. `deadline` is a value of `time.monotonic`."""
    try:
        return _RETRYING.copy(stop=tenacity.stop_after_delay(min(OUTAGE_SECONDS, deadline - time.monotonic())))(ask)
    except Unavailable as error:
        if time.monotonic() >= deadline:
            raise TimedOut(f"The time ran out. {error}") from error
        raise


def _load(kubeconfig: str | None) -> tuple[Configuration, Json]:
    path, configuration = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config", Configuration()
    try:
        config.load_kube_config(path, client_configuration=configuration, persist_config=False)
        return configuration, config.list_kube_config_contexts(path)[1]["context"]
    except Exception as error:  # The loader passes on whatever a damaged file causes.
        raise JobkitError(
            f"There is no usable kubeconfig at {path}. Set KUBECONFIG to the file that your operator gave you, or run "
            "`jobkit login` with the portal's address."
        ) from error


class Api:
    def __init__(self, kubeconfig: Kubeconfig = None, namespace: str | None = None) -> None:
        self.configuration, context = (kubeconfig, {}) if isinstance(kubeconfig, Configuration) else _load(kubeconfig)
        self.namespace: str = namespace or context.get("namespace", "default")
        self._pool = RESTClientObject(self.configuration).pool_manager
        self._pool.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}

    @property
    def namespace_path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}"

    def authorization(self) -> dict[str, str]:
        token = self.configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
        return {"authorization": token} if token else {}

    def send(
        self, method: str, path: str, query: Json | None = None, body: Any = None, headers: dict[str, str] | None = None
    ) -> urllib3.BaseHTTPResponse:
        """Return the reply with its body unread. A busy server is asked again, where that can do no harm."""

        def attempt() -> urllib3.BaseHTTPResponse:
            reply = self._send_once(method, path, query, body, headers)
            if reply.status < HTTPStatus.BAD_REQUEST:
                return reply
            error = _error(reply)
            turned_away = reply.status == HTTPStatus.TOO_MANY_REQUESTS and isinstance(body, str | bytes | None)
            raise _Busy(error) if turned_away or (method == "GET" and isinstance(error, Unavailable)) else error

        wait = tenacity.wait_chain(*map(tenacity.wait_fixed, BUSY_PAUSES))
        stop = tenacity.stop_after_attempt(len(BUSY_PAUSES) + 1)
        return _RETRYING.copy(retry=tenacity.retry_if_exception_type(_Busy), wait=wait, stop=stop)(attempt)

    def _send_once(
        self, method: str, path: str, query: Json | None, body: Any, headers: dict[str, str] | None
    ) -> urllib3.BaseHTTPResponse:
        try:
            return self._pool.request(
                method,
                f"{self.configuration.host}{path}?{urlencode(query or {}, errors='surrogateescape')}",
                body=body,
                headers={**self.authorization(), **(headers or {})},
                preload_content=False,
                timeout=_timeout(body),
                retries=urllib3.Retry(2, read=2 if method == "GET" else 0, other=0, respect_retry_after_header=False),
            )
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(error) from error

    def chunks(self, reply: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        try:
            yield from reply.stream(1 << 20)
        except urllib3.exceptions.HTTPError as error:
            if _is_stall(error):
                raise self._unreachable(error) from error
            raise Unavailable(
                f"The answer of the cluster at {self.configuration.host} broke off. Check your network or VPN, and "
                "try again."
            ) from error
        finally:
            reply.close()

    def json(self, reply: urllib3.BaseHTTPResponse) -> Any:
        try:
            return json.loads(b"".join(self.chunks(reply)))
        except ValueError as error:
            raise JobkitError(
                f"{self.configuration.host} is not a Kubernetes API server. Check your kubeconfig."
            ) from error

    def call(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        result: Json = self.json(self.send(method, path, query, body and json.dumps(body), {"Content-Type": kind}))
        return result

    def call_with_retries(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        """Repeat a write until it is answered. If an earlier try was carried out, expect a Conflict or a NotFound."""
        retrying = _RETRYING.copy(
            wait=tenacity.wait_exponential(0.1, max=2, exp_base=1.5), stop=tenacity.stop_after_delay(WRITE_SECONDS)
        )
        try:
            return retrying(self.call, method, path, body, **query)
        except Unavailable as error:
            raise Unavailable(f"{error} The request may have been carried out: see `jobkit ls`.") from error

    def watch(self, path: str, seconds: float = WATCH_SECONDS, **query: str) -> Iterator[Json]:
        options = {"watch": 1, "timeoutSeconds": max(1, round(min(seconds, WATCH_SECONDS))), **query}
        parser = EventParser()
        for chunk in self.chunks(self.send("GET", path, options)):
            yield from parser.feed(chunk)

    def secret(self, name: str, key: str) -> str:
        try:
            secret = self.call("GET", f"{self.namespace_path}/secrets/{name}")
        except NotFound as error:
            raise NotFound(
                f"{self.namespace!r} is not a user's namespace. Use a user's kubeconfig, or --namespace user-NAME."
            ) from error
        return base64.b64decode(secret["data"][key]).decode()

    def _unreachable(self, error: Exception) -> Unavailable:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return Unavailable(
                f"The certificate of {self.configuration.host} does not match your kubeconfig. Ask for a new one."
            )
        if _is_stall(error):
            return Unavailable(
                f"The cluster at {self.configuration.host} took the connection, and then stopped answering. It may be "
                "overloaded, or its volume may be away. Try again, then tell your operator."
            )
        return Unavailable(
            f"Cannot reach the cluster at {self.configuration.host}. Check your network or VPN, and that it is up."
        )


def _error(reply: urllib3.BaseHTTPResponse) -> JobkitError:
    if reply.status == HTTPStatus.UNAUTHORIZED:
        return Forbidden(
            "The cluster does not accept your kubeconfig. Run `jobkit login` again, or ask your operator for a new one."
        )
    message = f"The cluster answered {reply.status} {reply.reason}."
    with suppress(ValueError, LookupError, TypeError, urllib3.exceptions.HTTPError):
        message = POLICY_PREAMBLE.sub("", json.loads(reply.read())["message"])
    return from_status(reply.status, message)
