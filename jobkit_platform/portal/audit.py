"""The log of who did what to another's job or account. The newest entries are in a ConfigMap, and all go to stdout."""

import json
import threading
import time

import tenacity

from jobkit.api import Api
from jobkit.errors import Conflict, NotFound
from jobkit.model import Json
from jobkit.model.quantities import timestamp
from jobkit_platform.portal.tickets import NAMESPACE

NAME, KEY = "jobkit-audit", "audit.jsonl"
PATH = f"{NAMESPACE}/configmaps/{NAME}"
MAX_BYTES, MAX_TEXT = 500_000, 300
_writing = threading.Lock()


def record(api: Api, actor: str, action: str, target: str, detail: str = "") -> None:
    """Call this before acting, so that nothing is done which could not be logged."""
    fields = {"time": timestamp(time.time()), "actor": actor, "action": action, "target": target, "detail": detail}
    line = json.dumps({key: text[:MAX_TEXT] for key, text in fields.items()})
    with _writing:
        _append(api, line)
    print(f"audit: {line}", flush=True)


@tenacity.retry(retry=tenacity.retry_if_exception_type(Conflict), stop=tenacity.stop_after_attempt(5), reraise=True)
def _append(api: Api, line: str) -> None:
    try:
        stored = api.call("GET", PATH)
    except NotFound:
        stored = api.call("POST", f"{NAMESPACE}/configmaps", {"metadata": {"name": NAME}, "data": {KEY: ""}})
    text = f"{stored['data'][KEY]}{line}\n"
    api.call("PUT", PATH, stored | {"data": {KEY: text[-MAX_BYTES:].partition("\n")[2] if text[MAX_BYTES:] else text}})


def entries(api: Api) -> list[Json]:
    """Return the newest first."""
    try:
        return [json.loads(line) for line in reversed(api.call("GET", PATH)["data"][KEY].splitlines())]
    except NotFound:
        return []
