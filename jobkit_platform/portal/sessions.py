"""Says who a browser is signed in as."""

from aiohttp import web

from jobkit_platform.portal.state import Portal
from jobkit_platform.portal.tickets import Ticket

SESSION = "session"
# With this prefix a browser takes the cookie only from this host, and sends it only over TLS.
COOKIE_PREFIX = "__Host-jobkit-"


def cookie(request: web.Request, name: str) -> str:
    return request.cookies.get(COOKIE_PREFIX + name, "")


def set_cookie(response: web.StreamResponse, name: str, value: str, seconds: int) -> None:
    response.set_cookie(COOKIE_PREFIX + name, value, max_age=seconds, secure=True, httponly=True, samesite="Lax")


def current(portal: Portal, request: web.Request) -> Ticket | None:
    """A session ends with its time, with its user's access, and when that user's credentials are replaced."""
    if not (secret := cookie(request, SESSION)) or not (ticket := portal.tickets.read(SESSION, secret)):
        return None
    account = portal.identities.account(ticket.user) or {}
    return ticket if ticket.content["account"] == account.get("uid") and portal.has_access(ticket.user) else None


def begin(portal: Portal, request: web.Request, response: web.StreamResponse, user: str, how: str) -> None:
    portal.tickets.take(SESSION, cookie(request, SESSION))
    account, seconds = portal.identities.account(user) or {}, portal.settings.session_seconds
    content = {"account": account.get("uid", ""), "how": how, "browser": request.headers.get("User-Agent", "")[:200]}
    content["browser"] = content["browser"].encode(errors="replace").decode()
    set_cookie(response, SESSION, portal.tickets.issue(SESSION, user, seconds, content), seconds)
