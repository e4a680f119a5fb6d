"""Keeps other sites, and the other ports of this host, from using a visitor's session."""

from aiohttp import web

from jobkit.errors import Forbidden

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def comes_from_elsewhere(request: web.Request) -> bool:
    """A cookie's SameSite cannot tell this, because every port of a host is one site."""
    return request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")


def check_origin(request: web.Request) -> None:
    """Another origin may send a visitor to a page, and do nothing else."""
    headers = request.headers
    if request.method not in ("GET", "HEAD") or "Upgrade" in headers:
        is_own = headers.get("Origin") == f"https://{request.host}" or headers.get("Sec-Fetch-Site") == "same-origin"
    else:
        is_own = not comes_from_elsewhere(request) or headers.get("Sec-Fetch-Dest") == "document"
    if not is_own:
        raise Forbidden("That request came from another site, so it was not carried out.")


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
