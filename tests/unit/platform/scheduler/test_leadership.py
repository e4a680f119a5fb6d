"""The election against a simulated API server."""

import asyncio
import time
from types import SimpleNamespace

from jobkit_platform.scheduler import leadership

LEASE_SECONDS = 0.2


class StarvedApi:
    """Accepting a connection takes longer than a term, and a request that is given up loses the connection."""

    def __init__(self):
        self.lease, self.connected_at = {"spec": {}}, None

    async def call(self, method, path, body=None):
        if not self.connected_at:
            await asyncio.sleep(LEASE_SECONDS)
            self.connected_at = time.monotonic()
        self.lease = body or self.lease
        return self.lease


def test_a_leader_is_found_when_connecting_is_slow_and_starts_within_its_term(monkeypatch, tmp_path):
    server = StarvedApi()
    monkeypatch.setattr(leadership, "AsyncApi", lambda _: server)
    monkeypatch.setattr(leadership, "READY_FILE", tmp_path / "ready")
    api = SimpleNamespace(credentials=None)

    async def first_term():
        terms = asyncio.Queue()
        running = asyncio.create_task(
            leadership.Election(api, "one", LEASE_SECONDS).run(lambda _: terms.put(api.writes_until))
        )
        try:
            return await asyncio.wait_for(terms.get(), 30)
        finally:
            running.cancel()

    # The claim that made the connection has a term which ended before it did.
    assert asyncio.run(first_term()) >= server.connected_at + leadership.TERM * LEASE_SECONDS


class LedApi:
    """Another holds the lease, for far longer than the test lasts."""

    def __init__(self):
        self.spec = {"holderIdentity": "other", "leaseDurationSeconds": 3600, "renewTime": "1"}

    async def call(self, method, path, body=None):
        return {"spec": dict(self.spec)}


def test_a_new_process_reads_ahead_until_it_hears_from_the_leader(monkeypatch, tmp_path):
    server = LedApi()
    monkeypatch.setattr(leadership, "AsyncApi", lambda _: server)
    monkeypatch.setattr(leadership, "READY_FILE", tmp_path / "ready")

    async def story():
        began, ended = asyncio.Event(), asyncio.Event()

        async def read_ahead(elected):
            began.set()
            try:
                await elected.wait()
            finally:
                ended.set()

        election = leadership.Election(SimpleNamespace(credentials=None), "one", LEASE_SECONDS)
        running = asyncio.create_task(election.run(read_ahead))
        await began.wait()
        began.clear()
        server.spec["renewTime"] = "2"
        await ended.wait()
        running.cancel()
        return began.is_set()

    assert not asyncio.run(asyncio.wait_for(story(), 30))
