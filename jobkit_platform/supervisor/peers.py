"""Holds a task back until its whole gang has started, and every name in it resolves to this attempt's pod."""

import socket
import time
from collections.abc import Callable

from .lease import Lease
from .settings import Settings

DNS_SECONDS = 120
NOTICE_SECONDS = 10


class Unresolved(OSError):
    pass


def _resolves_to(name: str, address: str) -> bool:
    try:
        # The name is given as bytes, since text would need the IDNA codec, which this interpreter lacks.
        return address in {entry[4][0] for entry in socket.getaddrinfo(name.encode(), None, socket.AF_INET)}
    except OSError:
        return False


def wait_for_gang(settings: Settings, lease: Lease, note: Callable[[str], None], by_dns: bool) -> None:
    """Wait for every peer. A DNS answer must match the peer's lease, because a cache may hold the last attempt's."""
    waiting = set(settings.peers) if len(settings.peers) > 1 else set()
    first_seen: dict[str, float] = {}
    began, noted = time.monotonic(), False
    while waiting:
        newest = {h.task: h for h in sorted(lease.holders()) if h.attempt == settings.attempt}
        for task in waiting & newest.keys():
            name = f"{task}.{settings.domain}"
            if not by_dns or newest[task].state == "ended" or _resolves_to(name, newest[task].address):
                waiting.remove(task)
            elif time.monotonic() - first_seen.setdefault(task, time.monotonic()) > DNS_SECONDS:
                raise Unresolved(f"{name} has not resolved for {DNS_SECONDS} s; the cluster's DNS needs attention")
        waited = time.monotonic() - began
        if waiting and waited > NOTICE_SECONDS and not noted:
            note(f"waiting for {', '.join(sorted(waiting)[:5])} to start")
            noted = True
        if waiting:
            time.sleep(min(0.02 + waited / 20, 1))
