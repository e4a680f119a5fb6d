"""Keeps a WebSocket open only for as long as its visitor is signed in."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from aiohttp import web

from jobkit.errors import Unavailable
from jobkit_platform.portal import sessions
from jobkit_platform.portal.state import Portal

CHECK_SECONDS = 10


async def while_signed_in(portal: Portal, request: web.Request, *relays: Coroutine[Any, Any, None]) -> None:
    """Run the relays until one of them ends, or the session does."""

    async def watch() -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            with suppress(Unavailable):
                if not await asyncio.to_thread(sessions.current, portal, request):
                    return

    tasks = [asyncio.create_task(each) for each in (*relays, watch())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
