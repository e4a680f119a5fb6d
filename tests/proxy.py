"""Stands between a client and a real API server, on loopback, and does to requests what a bad day does."""

import asyncio
import json
import ssl
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from aiohttp import web

from jobkit.api import Api

EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}}
PASSED_ON = ("authorization", "content-type", "content-length", "accept", "x-jobkit-token")


@dataclass
class Request:
    method: str
    path: str
    watch: bool
    dry_run: bool
    # The body's bytes so far, and then the API server's answer.
    size: int = 0
    status: int = 0

    @property
    def is_write(self) -> bool:
        return self.method != "GET" and "/leases" not in self.path


@dataclass(frozen=True)
class Fault:
    # Answer with this, and pass nothing on.
    refuse: int = 0
    message: str = "an injected fault"
    # Called as the body passes.
    during: Callable[[Request], object] = lambda _: None
    # Called once the API server has answered. If it returns true, the reply is lost.
    after: Callable[[Request], object] = lambda _: None


class Proxy:
    def __init__(self, kubeconfig: str | Path, folder: Path, token: str = "") -> None:
        """`self.kubeconfig` leads through the proxy, with the credentials of the one given or else `token`."""
        api = Api(str(kubeconfig))
        self._upstream = api.configuration.host
        self._tls = ssl.create_default_context(cafile=api.configuration.ssl_ca_cert)
        self.meddle: Callable[[Request], Fault | None] = lambda _: None
        self.requests: list[Request] = []
        # With this set, whatever a client has sent when it dies is dropped, apart from one write.
        self.one_write_at_a_time = False
        self._watches: set[asyncio.Event] = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        port = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        document = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": api.namespace}}],
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "users": [{"name": "u", "user": {"token": token or api.authorization()["authorization"].split()[1]}}],
        }
        self.kubeconfig = str(folder / f"proxy-{port}.kubeconfig")
        Path(self.kubeconfig).write_text(json.dumps(document))

    async def _start(self) -> int:
        self._writing = asyncio.Lock()
        connector = aiohttp.TCPConnector(ssl=self._tls, limit=0)
        self._session = aiohttp.ClientSession(self._upstream, connector=connector, timeout=aiohttp.ClientTimeout())
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return int(self._runner.addresses[0][1])

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _stop(self) -> None:
        await self._runner.cleanup()
        await self._session.close()
        left = asyncio.all_tasks() - {asyncio.current_task()}
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    def expire_watches(self) -> int:
        """Each misses what happens from now on, and is then told that its version is too old. Returns how many."""
        watches = list(self._watches)
        for expired in watches:
            self._loop.call_soon_threadsafe(expired.set)
        return len(watches)

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        request = Request(incoming.method, incoming.path, "watch" in incoming.query, "dryRun" in incoming.query)
        async with self._writing if request.is_write and self.one_write_at_a_time else nullcontext():
            with suppress(aiohttp.ClientError, OSError):
                if incoming.transport and not incoming.transport.is_closing():
                    self.requests.append(request)
                    if reply := await self._pass_on(incoming, request, self.meddle(request) or Fault()):
                        return reply
            if incoming.transport:
                incoming.transport.abort()
            return web.Response()

    async def _pass_on(self, incoming: web.BaseRequest, request: Request, fault: Fault) -> web.StreamResponse | None:
        if fault.refuse:
            await incoming.read()
            return web.json_response({"code": fault.refuse, "message": fault.message}, status=fault.refuse)

        async def body():  # type: ignore[no-untyped-def]
            async for chunk in incoming.content.iter_any():
                request.size += len(chunk)
                fault.during(request)
                yield chunk

        headers = {name: value for name, value in incoming.headers.items() if name.lower() in PASSED_ON}
        data = body() if incoming.can_read_body else None
        async with self._session.request(incoming.method, incoming.rel_url, headers=headers, data=data) as reply:
            request.status = reply.status
            if request.watch and reply.ok:
                return await self._relay_watch(incoming, reply)
            content = await reply.read()
        if await asyncio.to_thread(fault.after, request):
            await asyncio.sleep(0.05)  # so that a dead client's other connections are seen to close
            return None
        return web.Response(status=reply.status, body=content, content_type=reply.content_type)

    async def _relay_watch(self, incoming: web.BaseRequest, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        stream, expired = web.StreamResponse(), asyncio.Event()
        await stream.prepare(incoming)

        async def relay() -> None:
            rest = b""
            with suppress(aiohttp.ClientError, OSError):
                async for chunk in reply.content.iter_any():
                    whole, newline, rest = (rest + chunk).rpartition(b"\n")
                    await stream.write(whole + newline)

        self._watches.add(expired)
        tasks = [asyncio.create_task(relay()), asyncio.create_task(expired.wait())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        self._watches.discard(expired)
        for task in tasks:
            task.cancel()
        if expired.is_set():
            await asyncio.sleep(1)
            await stream.write(json.dumps(EXPIRED).encode() + b"\n")
        return stream
