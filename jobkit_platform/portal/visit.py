"""One request, with what a page needs to answer it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, ParamSpec, TypeVar
from urllib.parse import quote, unquote

from aiohttp import web
from multidict import MultiDict

from jobkit.client import Client
from jobkit.errors import InvalidJob, JobkitError, NotFound
from jobkit_ops.users import USER_NAME
from jobkit_platform.portal import audit, sessions
from jobkit_platform.portal.identities import ADMINISTRATOR
from jobkit_platform.portal.rendering import render
from jobkit_platform.portal.state import Portal
from jobkit_platform.portal.tickets import Ticket

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Handler = TypeVar("Handler", bound=Callable[["Visit"], web.StreamResponse | Awaitable[web.StreamResponse]])
NOTE, MAX_NOTE_BYTES = "note", 1100


class Audience(Enum):
    # The CLI sends no cookie and no origin.
    PROGRAMS = auto()
    ANYONE = auto()
    USERS = auto()
    ADMINISTRATORS = auto()


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    audience: Audience
    handler: Callable[["Visit"], Any]


ROUTES: list[Route] = []


def route(spelling: str, audience: Audience = Audience.USERS) -> Callable[[Handler], Handler]:
    """A plain function runs in a thread, and finds its form read. A coroutine reads the request itself."""

    def add(handler: Handler) -> Handler:
        method, path = spelling.split()
        ROUTES.append(Route(method, path, audience, handler))
        return handler

    return add


def checked_user(name: str) -> str:
    if not USER_NAME.fullmatch(name):
        raise NotFound(f"There is no user {name[:60]!r}.")
    return name


class Visit:
    def __init__(self, portal: Portal, request: web.Request, session: Ticket | None, turns: asyncio.Semaphore) -> None:
        self.portal, self.request, self.session, self._turns = portal, request, session, turns
        self.user = session.user if session else ""
        self.given: MultiDict[str] = MultiDict(request.query)

    async def read_form(self) -> None:
        self.given = MultiDict((key, it) for key, it in (await self.request.post()).items() if isinstance(it, str))

    async def run(self, work: Callable[Arguments, Result], *words: Arguments.args, **more: Arguments.kwargs) -> Result:
        """Do blocking work. A user whose volume hangs can hold only their own share of the threads."""
        async with self._turns:
            return await asyncio.to_thread(work, *words, **more)

    @cached_property
    def client(self) -> Client:
        return self.portal.identities.client(self.user)

    @property
    def is_administrator(self) -> bool:
        return bool(self.user and self.portal.identities.account(self.user, ADMINISTRATOR))

    def as_administrator(self, owner: str | None = None) -> Client:
        return self.portal.identities.client(self.user, ADMINISTRATOR, owner and checked_user(owner))

    def log(self, action: str, target: str, detail: str = "") -> None:
        audit.record(self.portal.api, self.user, action, target, detail)

    @property
    def name(self) -> str:
        """The job or user that the path names."""
        return self.request.match_info["name"]

    def text(self, key: str) -> str:
        return self.given.get(key, "").strip()

    def number(self, key: str) -> int | None:
        if not (text := self.text(key)):
            return None
        if not (text.isascii() and text.removeprefix("-").isdigit() and len(text) < 19):
            raise InvalidJob(f"{key.capitalize()} must be a whole number, not {text[:40]!r}.")
        return int(text)

    def way_back(self, default: str) -> str:
        """Return the page that the request names as `next`, if that is one of ours."""
        path = self.text("next")
        is_ours = path.startswith("/") and path[1:2] != "/" and "\\" not in path and path.isprintable()
        return path if is_ours else default

    def page(self, template: str, status: int = 200, **context: Any) -> web.Response:
        note = "" if "X-Live" in self.request.headers else unquote(sessions.cookie(self.request, NOTE))
        context = {"visit": self, "note": note[1:], "is_bad_note": note[:1] == "!", "error": None} | context
        response = web.Response(
            body=render(template, context), status=status, content_type="text/html", charset="utf-8"
        )
        if note:
            sessions.set_cookie(response, NOTE, "", 0)
        return response

    def form_again(self, template: str, error: JobkitError, status: int = 400, **context: Any) -> web.Response:
        return self.page(template, status, error=str(error), **context)

    def redirect(self, url: str, note: str = "", is_bad: bool = False) -> web.Response:
        response = web.Response(status=303, headers={"Location": url})
        if note:
            text = (("!" if is_bad else ".") + note).encode(errors="replace")[:MAX_NOTE_BYTES]
            sessions.set_cookie(response, NOTE, quote(text, safe=""), 60)
        return response

    def confirm(self, title: str, consequence: str, button: str, back: str, **context: Any) -> web.Response | None:
        """Return a page that asks, unless this request is its answer."""
        if self.text("confirmed"):
            return None
        return self.page("confirm.html", title=title, consequence=consequence, button=button, back=back, **context)
