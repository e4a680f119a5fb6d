"""Lets an elastic job outlast an outage of AdaptDL's scheduler, whichever image its AdaptDL comes from.

Upstream asks only once for its peers' addresses, and sends its hints from the training loop with no time limit.
"""

from __future__ import annotations

import functools
import sys
import time
from types import ModuleType, SimpleNamespace
from typing import Any

from .halt import EXIT_CODE

# The scheduler holds a request for addresses for up to 30 s.
CONNECT_SECONDS, DISCOVERY_SECONDS, HINT_SECONDS, PAUSE_SECONDS = 5, 60, 5, 1


def hook(module: ModuleType) -> None:
    """Replace `requests` for this module of AdaptDL's alone, so that the program's own requests stay as they are."""
    requests = module.requests
    patient = {"get": functools.partial(_discover, requests), "put": functools.partial(_send_hints, requests)}
    vars(module)["requests"] = SimpleNamespace(**{**vars(requests), **patient})


def _send_hints(requests: ModuleType, url: str, **options: Any) -> Any:
    return requests.put(url, **{"timeout": HINT_SECONDS, **options})


def _discover(requests: ModuleType, url: str, **options: Any) -> Any:
    has_said = False
    # AdaptDL catches the signal of a halt, and would look at it only once it trains.
    while not sys.modules["adaptdl._signal"].get_exit_flag():
        try:
            response = requests.get(url, **{"timeout": (CONNECT_SECONDS, DISCOVERY_SECONDS), **options})
            if response.status_code < 500:
                return response
        except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError):
            pass
        if not has_said:
            print("jobkit: waiting for AdaptDL's scheduler, which does not answer", file=sys.stderr, flush=True)
            has_said = True
        time.sleep(PAUSE_SECONDS)
    sys.exit(EXIT_CODE)
