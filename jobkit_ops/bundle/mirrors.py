"""Where downloads come from. The settings live in the environment, which apt, pip and rattler read too."""

import os
import re
from urllib.parse import urlsplit

from jobkit_ops.bundle.pins import PINS
from jobkit_ops.system import OpsError

VARIABLE = "JOBKIT_MIRRORS"
# For the first three we have no address: their clients know where to go.
SITES = ("conda-forge", "debian", "pypi", "ubuntu", *PINS["upstream"]["sites"])
IMAGE_HOST = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+(:\d+)?")


def configure(mirrors: list[str], proxy: str | None) -> None:
    os.environ[VARIABLE] = " ".join([*os.environ.get(VARIABLE, "").split(), *mirrors])
    if index := _mirrors().get("pypi"):
        os.environ["PIP_INDEX_URL"] = index
    if proxy:
        _check_url(proxy, "--proxy")
        os.environ.update(dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), proxy))


def url_of(site: str, default: str = "") -> str:
    return _mirrors().get(site) or PINS["upstream"]["sites"].get(site, default)


def _mirrors() -> dict[str, str]:
    mirrors = {}
    for setting in os.environ.get(VARIABLE, "").split():
        site, _, url = setting.partition("=")
        if site not in SITES and not IMAGE_HOST.fullmatch(site):
            raise OpsError(f"A mirror is written NAME=URL. NAME is an image registry's host or {', '.join(SITES)}.")
        _check_url(url, f"The mirror of {site}")
        mirrors[site] = url.rstrip("/")
    return mirrors


def _check_url(url: str, what: str) -> None:
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).netloc:
        raise OpsError(f"{what} needs a URL that starts with http:// or https://.")
