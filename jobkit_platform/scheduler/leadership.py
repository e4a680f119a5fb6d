"""Only one scheduler acts at a time, also while a new one replaces the old.

The client library's election goes by the wall clock, never hands its lease back, and lets a leader that was paused
write on. This one does none of that.
"""

import asyncio
import logging
import os
import signal
import tempfile
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jobkit.errors import JobkitError, NotFound
from jobkit.model import SYSTEM_NAMESPACE, Json
from jobkit_platform.common.kube import AsyncApi

log = logging.getLogger(__name__)
# For the startup probe: this process has reached the lease, as leader or as stand-by.
READY_FILE = Path(tempfile.gettempdir(), "jobkit-scheduler-ready")
LEASES, NAME = f"/apis/coordination.k8s.io/v1/namespaces/{SYSTEM_NAMESPACE}/leases", "jobkit-scheduler"
LEASE_SECONDS = 10
# These are shares of the lease's length. A leader stops writing well before a stand-by takes its lease for dead.
TERM, RENEW, RETRY, REQUEST = 0.8, 0.2, 0.05, 0.3
# A request that is given up loses its connection, and a starved API server may need this long to accept the next.
LONGEST_REQUEST = 2.4
# A stand-by begins to read the cluster once the leader has missed a renewal.
SILENCE = RENEW + RETRY
Work = Callable[[asyncio.Event], Coroutine[Any, Any, None]]


class Election:
    def __init__(self, api: AsyncApi, identity: str, seconds: float) -> None:
        self._api, self._identity, self._seconds = api, identity, seconds
        # With connections of its own, so that a busy scheduler does not starve it.
        self._lease_api = AsyncApi(api.credentials)
        self._seen: Json = {}
        self._seen_at = 0.0
        self._has_seen_a_renewal = False
        self._patience = REQUEST * seconds
        api.writes_until = 0

    async def run(self, work: Work) -> None:
        """Run `work` afresh for each term. It begins early if the leader falls silent, and is told when it leads."""
        while True:
            elected, seen_at = asyncio.Event(), self._seen_at
            working: asyncio.Task[None] | None = None
            try:
                while not elected.is_set():
                    until = await self._claim(self._patience)
                    if working and seen_at != self._seen_at:  # Someone has led since, so what it has read is old.
                        working.cancel()
                        working = None
                    seen_at = self._seen_at
                    if until > time.monotonic():
                        log.info("%s is the leader", self._identity)
                        self._api.writes_until = until
                        elected.set()
                    if not working and (elected.is_set() or self._leader_is_silent()):
                        working = asyncio.create_task(_work_or_die(work, elected))
                    await (self._stay() if elected.is_set() else asyncio.sleep(self._pause()))
            finally:
                self._api.writes_until = 0
                if working:
                    working.cancel()
            log.warning("no longer the leader")

    def _pause(self) -> float:
        """A stand-by looks again at the very moment when the lease runs out."""
        left = self._seen_at + self._seen.get("leaseDurationSeconds", 0) - time.monotonic()
        return float(left if 0 < left < RETRY * self._seconds else RETRY * self._seconds)

    def _leader_is_silent(self) -> bool:
        """A new process often stands in for a dead one, so it takes the leader for silent until it hears from it."""
        holder, seconds = self._seen.get("holderIdentity"), self._seen.get("leaseDurationSeconds", 0)
        is_overdue = not self._has_seen_a_renewal or time.monotonic() > self._seen_at + SILENCE * seconds
        return bool(holder) and holder != self._identity and is_overdue

    async def _stay(self) -> None:
        renewed = True
        while time.monotonic() < self._api.writes_until:
            await asyncio.sleep((RENEW if renewed else RETRY) * self._seconds)
            until = await self._claim(REQUEST * self._seconds)
            # Once a term has lapsed, another may have led meanwhile.
            if renewed := bool(until and time.monotonic() < self._api.writes_until):
                self._api.writes_until = until

    async def _claim(self, seconds: float) -> float:
        """Return the end of the term that this process has gained, or 0. A slow claim's term may be over already."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                is_ours = await self._write_if_free()
        except (JobkitError, TimeoutError) as error:
            log.warning("cannot claim the leader's lease: %r", error)
            if isinstance(error, TimeoutError):
                self._patience = min(2 * seconds, LONGEST_REQUEST * self._seconds)
            return 0
        self._patience = REQUEST * self._seconds
        return began + TERM * self._seconds if is_ours else 0

    async def _write_if_free(self) -> bool:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = {"holderIdentity": self._identity, "leaseDurationSeconds": self._seconds, "renewTime": now}
        try:
            lease = await self._lease_api.call("GET", f"{LEASES}/{NAME}")
        except NotFound:
            # Not ours yet: if it was deleted under a leader, that one's term must run out first.
            await self._lease_api.call("POST", LEASES, {"metadata": {"name": NAME}, "spec": self._seen})
            return False
        READY_FILE.touch()
        spec = lease["spec"]
        if spec != self._seen:
            self._has_seen_a_renewal = bool(self._seen)
            self._seen, self._seen_at = spec, time.monotonic()
        holder = spec.get("holderIdentity")
        if holder and holder != self._identity and time.monotonic() < self._seen_at + spec["leaseDurationSeconds"]:
            return False
        ours["acquireTime"] = spec.get("acquireTime", now) if holder == self._identity else now
        await self._lease_api.call("PUT", f"{LEASES}/{NAME}", lease | {"spec": ours})
        return True

    async def resign(self) -> None:
        """Spares the successor its wait, once none of our writes can still land."""
        self._api.writes_until = 0
        with suppress(JobkitError, TimeoutError):
            async with asyncio.timeout(REQUEST * self._seconds):
                await self._api.wait_for_updates()
                lease = await self._lease_api.call("GET", f"{LEASES}/{NAME}")
                if lease["spec"].get("holderIdentity") == self._identity:
                    await self._lease_api.call("PUT", f"{LEASES}/{NAME}", lease | {"spec": {}})


async def _work_or_die(work: Work, elected: asyncio.Event) -> None:
    try:
        await work(elected)
    except Exception:
        log.exception("the scheduler failed")
        os._exit(1)


async def lead(api: AsyncApi, identity: str, seconds: int, work: Work) -> None:
    """Until SIGTERM."""
    election = Election(api, identity, seconds)
    running = asyncio.create_task(election.run(work))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    with suppress(asyncio.CancelledError):
        await running
    await election.resign()
    os._exit(0)
