"""The API server as raw JSON, through the client that upstream pins."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any

from kubernetes_asyncio import client
from kubernetes_asyncio.client.rest import ApiException

from jobkit.errors import JobkitError, from_status
from jobkit.model import Json, elastic

log = logging.getLogger(__name__)
ALL_JOBS = f"/apis/{elastic.API_VERSION}/{elastic.PLURAL}"
RESYNC_SECONDS, RETRY_SECONDS = 60, 3


def survive(error: Exception, doing: str) -> None:
    """Upstream ends on any error, so that one job could stop all."""
    log.warning("%s: %r", doing, error, exc_info=not isinstance(error, ApiException | JobkitError | OSError))


class Api:
    def __init__(self) -> None:
        self._client = client.ApiClient()

    def as_json(self, model: object) -> Json:
        resource: Json = self._client.sanitize_for_serialization(model)
        return resource

    async def _send(self, method: str, path: str, **options: object) -> Any:
        plain = {"auth_settings": ["BearerToken"], "_preload_content": False, "_return_http_data_only": True}
        reply = await self._client.call_api(path, method, **plain, **options)
        if reply.status >= HTTPStatus.BAD_REQUEST:
            raise from_status(reply.status, (await reply.text())[:1000])
        return reply

    async def call(self, method: str, path: str, body: Json | None = None) -> Json:
        result: Json = json.loads(await (await self._send(method, path, body=body)).read())
        return result

    async def follow(self, path: str, **query: str) -> AsyncIterator[tuple[str, Json]]:
        """Each change, and every minute all that there is. The client's own watch stops at an object over 128 KiB."""
        options = [("watch", "1"), ("timeoutSeconds", str(RESYNC_SECONDS)), *query.items()]
        while True:
            try:
                rest = b""
                async with await self._send("GET", path, query_params=options) as reply:
                    async for data in reply.content.iter_any():
                        *lines, rest = (rest + data).split(b"\n")
                        for event in map(json.loads, lines):
                            if event["type"] != "ERROR":
                                yield event["type"], event["object"]
            except Exception as error:
                survive(error, f"watching {path}")
                await asyncio.sleep(RETRY_SECONDS)
