"""Connects the platform's client with the credentials of the client that upstream pins."""

import asyncio
import logging
from collections.abc import AsyncIterator

from kubernetes_asyncio import client
from kubernetes_asyncio.client.rest import ApiException

from jobkit.errors import JobkitError
from jobkit.model import Json, elastic
from jobkit_platform.common.kube import AsyncApi, Credentials

log = logging.getLogger(__name__)
ALL_JOBS = f"/apis/{elastic.API_VERSION}/{elastic.PLURAL}"
RESYNC_SECONDS, RETRY_SECONDS = 60, 3


def survive(error: Exception, doing: str) -> None:
    """Log an error. Upstream ends on any error, so that one job could stop all."""
    log.warning("%s: %r", doing, error, exc_info=not isinstance(error, ApiException | JobkitError | OSError))


def connect() -> AsyncApi:
    upstream = client.Configuration()

    async def authorization() -> str | None:
        token: str | None = upstream.get_api_key_with_prefix("authorization")
        return token

    files = upstream.ssl_ca_cert, upstream.cert_file, upstream.key_file
    return AsyncApi(Credentials(upstream.host, *files, authorization))


async def follow(api: AsyncApi, path: str) -> AsyncIterator[tuple[str, Json]]:
    """Yield each change, and every minute all that there is. Upstream's own watch stops at an object over 128 KiB."""
    while True:
        try:
            async for event in api.watch(path, seconds=RESYNC_SECONDS):
                if event["type"] not in ("ERROR", "BOOKMARK"):
                    yield event["type"], event["object"]
        except JobkitError as error:
            survive(error, f"watching {path}")
            await asyncio.sleep(RETRY_SECONDS)
