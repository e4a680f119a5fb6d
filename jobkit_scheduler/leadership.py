"""Only one scheduler acts at a time, also while a new one replaces the old."""

import asyncio
import logging
import os
import tempfile
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import aiohttp
from kubernetes.aio.client import ApiClient, ApiException, V1Lease, V1ObjectMeta
from kubernetes.aio.leaderelection.electionconfig import Config
from kubernetes.aio.leaderelection.leaderelection import LeaderElection
from kubernetes.aio.leaderelection.leaderelectionrecord import LeaderElectionRecord
from kubernetes.aio.leaderelection.resourcelock.leaselock import LeaseLock

from jobkit.model import SYSTEM_NAMESPACE
from jobkit_scheduler.kube import Api

log = logging.getLogger(__name__)
# For the startup probe: this process has reached the lease, as leader or as stand-by.
READY_FILE = Path(tempfile.gettempdir(), "jobkit-scheduler-ready")
LEASE_SECONDS, RENEW_SECONDS, RETRY_SECONDS = 12, 8, 2


class Lock(LeaseLock):
    async def create(self, name: str, namespace: str, election_record: LeaderElectionRecord) -> bool:
        """The library's own method passes an argument that its client refuses (kubernetes 37)."""
        lease = V1Lease(metadata=V1ObjectMeta(name=name), spec=self.update_lease(election_record))
        try:
            await self.api_instance.create_namespaced_lease(namespace, lease)
        except ApiException:
            return False
        return True


class Election(LeaderElection):
    async def try_acquire_or_renew(self) -> bool:
        """The library lets a refused connection through, and would wait on a hung one past the lease."""
        try:
            leading = await asyncio.wait_for(super().try_acquire_or_renew(), RETRY_SECONDS)
        except (aiohttp.ClientError, TimeoutError) as error:
            log.warning("cannot reach the leader's lease: %r", error)
            return False
        if self.observed_record:
            READY_FILE.touch()
        return leading


async def lead(api: Api, identity: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run `work` whenever this process is the leader, afresh each time."""

    async def work_or_die() -> None:
        try:
            await work()
        except Exception:
            log.exception("the scheduler failed")
            os._exit(1)

    async def on_stopped() -> None:
        log.warning("no longer the leader")

    lock = Lock("jobkit-scheduler", SYSTEM_NAMESPACE, identity, ApiClient(api.configuration))
    while True:
        await Election(Config(lock, LEASE_SECONDS, RENEW_SECONDS, RETRY_SECONDS, work_or_die, on_stopped)).run()
