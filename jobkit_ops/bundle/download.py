"""Downloads that are kept by their checksum, and that go on from where a broken one stopped."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import requests
from requests.exceptions import SSLError
from tenacity import Retrying, retry_if_exception, retry_if_exception_type, stop_after_attempt, wait_chain, wait_fixed

from jobkit_ops.bundle.pins import cache_dir
from jobkit_ops.system import OpsError, say, sha256

T = TypeVar("T")
TIMEOUT = (15, 60)
CHUNK_BYTES = 2**16
# These are the seconds between tries that get no further.
PAUSES = (1.0, 3.0, 9.0)
CHECKSUM = re.compile(r"[0-9a-f]{64}")


def shown(url: str) -> str:
    """Return the URL without the password that a mirror's may hold."""
    return re.sub(r"//[^/]*@", "//", url)


def small(url: str, session: requests.Session | None = None) -> bytes:
    return _retried(url, lambda: _checked((session or requests).get(url, timeout=TIMEOUT)).content)


def published(url: str, checksum_suffix: str) -> Path:
    """Download a file that has its checksum published beside it."""
    checksum = small(url + checksum_suffix).decode(errors="replace")[:64]
    return file(url, checksum)


def file(url: str, checksum: str, session: requests.Session | None = None) -> Path:
    """Download a file unless the cache has it, and return its path there. Its name is its checksum."""
    if not CHECKSUM.fullmatch(checksum):
        raise OpsError(f"What is published for {shown(url)} is not a checksum. A proxy may have answered instead.")
    path = cache_dir() / "downloads" / checksum
    if path.exists() and sha256(path) == checksum:
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".part")
    say(f"bundle: downloading {shown(url)}")
    # What an earlier run left may itself be the fault, so that case gets a second go from the start.
    for _ in range(2 if partial.exists() else 1):
        partial.touch()
        _retried(url, lambda: _append(url, partial, session), lambda: partial.stat().st_size)
        if sha256(partial) == checksum:
            return partial.replace(path)
        partial.unlink()
    raise OpsError(f"{shown(url)} differs from its published checksum, and was discarded. Check the mirror or proxy.")


def _append(url: str, partial: Path, session: requests.Session | None) -> None:
    have = partial.stat().st_size
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
    with (session or requests).get(url, headers=headers, stream=True, timeout=TIMEOUT) as reply:
        if reply.status_code == requests.codes.range_not_satisfiable:
            return
        with partial.open("ab" if _checked(reply).status_code == requests.codes.partial_content else "wb") as output:
            output.writelines(reply.iter_content(CHUNK_BYTES))


def _checked(reply: requests.Response) -> requests.Response:
    if 400 <= reply.status_code < 500 and reply.status_code != requests.codes.too_many_requests:
        answer = f"{reply.status_code} {reply.reason}"
        raise OpsError(f"{shown(reply.url)} answered {answer}. Check the version, and any mirror or proxy.")
    reply.raise_for_status()
    return reply


def _retried(url: str, attempt: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
    """Call `attempt` until it succeeds. The tries are counted afresh whenever `progress` has grown."""
    start = progress()
    stalled = retry_if_exception_type(requests.RequestException) & retry_if_exception(
        lambda error: not isinstance(error, SSLError) and progress() <= start
    )
    pauses = wait_chain(*map(wait_fixed, PAUSES))
    while True:
        try:
            return Retrying(retry=stalled, wait=pauses, stop=stop_after_attempt(len(PAUSES) + 1), reraise=True)(attempt)
        except SSLError:
            raise OpsError(f"{shown(url)} is not trusted. Name its authority's file in REQUESTS_CA_BUNDLE.") from None
        except requests.RequestException as error:
            if progress() <= start:
                raise OpsError(
                    f"Could not download {shown(url)} ({type(error).__name__}). Behind a firewall, give --proxy or "
                    "--mirror. The next run goes on from where this one stopped."
                ) from None
            start = progress()
