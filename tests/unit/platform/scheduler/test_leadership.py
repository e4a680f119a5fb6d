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
